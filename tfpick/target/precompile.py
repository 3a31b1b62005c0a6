"""Compile every COUNTth module in some folders: `precompile.py FIRST COUNT FOLDER...`.

Nearly every large module of TensorFlow and Keras gets imported, so the largest come first.
"""

import compileall
import gc
import os
import sys


def is_module(name: str) -> bool:
    return name.endswith(".py") and not name.endswith("_test.py")


def sources(top: str) -> "list[str]":
    files = []
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name not in ("include", "contrib", "__pycache__")]
        files += [os.path.join(folder, name) for name in names if is_module(name)]
    return files


def use_only_an_idle_core() -> None:
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), 0x40)  # IDLE_PRIORITY_CLASS
    else:
        os.nice(19)


def main(first: str, count: str, *folders: str) -> None:
    gc.disable()
    use_only_an_idle_core()
    files = sorted(
        (file for folder in folders for file in sources(folder)), key=os.path.getsize, reverse=True
    )
    for file in files[int(first) :: int(count)]:
        compileall.compile_file(file, quiet=2)


if __name__ == "__main__":
    main(*sys.argv[1:])
