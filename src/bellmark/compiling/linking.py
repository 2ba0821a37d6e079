"""From LLVM text to machine code in memory, by way of the disk."""

import functools
import threading
from itertools import count
from typing import Any

from llvmlite import binding as llvm

from bellmark._cache import cache_path, read_cached, write_cached
from bellmark.compiling.tracing.code import Code

_lock = threading.Lock()
_libraries = count()


class _Machine:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.cpu, self.features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        # Data and code may lie far apart, and a large model reaches any address.
        self.machine = target.create_target_machine(self.cpu, self.features, 2, codemodel="large")
        self.linker = llvm.create_lljit_compiler()

    def magic_tuple(self) -> tuple[str, ...]:
        return llvm.get_process_triple(), self.cpu, self.features

    def assemble(self, text: str) -> bytes:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = self.machine.triple, str(self.machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = False  # the tracer has done it where it pays
        passes = llvm.create_pass_builder(self.machine, options)
        passes.getModulePassManager().run(module, passes)
        return self.machine.emit_object(module)


_machine = functools.cache(_Machine)


def link(code: Code) -> tuple[int, Any]:
    """The address of the function, and what must be kept for as long as it may be called.

    The text is the key on disk. It holds every number and helper that the function reads, and
    its tables are copied afresh in each process, so stale code cannot be found.
    """
    text = str(code)
    with _lock, llvm.ffi.lib._lock:
        machine = _machine()
        path = cache_path("user", text, machine)
        if (image := read_cached(path)) is None:
            write_cached(path, image := machine.assemble(text))
        library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name, address in code.symbols.items():
            library.import_symbol(name, address)
        linked = library.export_symbol("run").link(machine.linker, f"user{next(_libraries)}")
    return linked["run"], (linked, code.kept)
