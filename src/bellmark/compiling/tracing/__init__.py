"""Following a function's bytecode with stand-ins for its values, and writing LLVM code."""
