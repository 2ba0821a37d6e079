
const slider = document.getElementById("time");
const button = document.getElementById("play");
const pictures = document.querySelectorAll(".frame");
let timer = null;

function show(time) {
  slider.value = time;
  pictures.forEach((picture, at) => (picture.hidden = at !== time));
}

function pause() {
  clearInterval(timer);
  timer = null;
  button.textContent = "Play";
}

function play() {
  const last = pictures.length - 1;
  if (slider.valueAsNumber === last) show(0);
  button.textContent = "Pause";
  timer = setInterval(
    () => (slider.valueAsNumber < last ? show(slider.valueAsNumber + 1) : pause()),
    Math.min(400, 10000 / pictures.length),
  );
}

if (slider) {
  slider.addEventListener("input", () => (pause(), show(slider.valueAsNumber)));
  button.addEventListener("click", () => (timer ? pause() : play()));
}
