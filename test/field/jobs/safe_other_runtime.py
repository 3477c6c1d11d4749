"""A job calls a small tool that was built for musl, for an older glibc, or with ThreadSanitizer."""

import glob
import os
import subprocess
import sys

MAIN = 'int puts(const char*); int main(void) { puts("hello"); return 0; }\n'
START = r"""__asm__(".globl _start\n_start: xor %ebp,%ebp; mov (%rsp),%rsi; lea 8(%rsp),%rdx; and $-16,%rsp;"
"lea main(%rip),%rdi; xor %ecx,%ecx; xor %r8d,%r8d; xor %r9d,%r9d; call __libc_start_main@PLT");"""


def build(source, *flags):
    subprocess.run(["gcc", "-xc", "-", "-o", "tool", *flags], input=source, text=True, check=True)
    return ["./tool"]


if sys.argv[1] == "musl":
    musl = os.path.abspath("musl/lib/x86_64-linux-musl")
    tool = build(MAIN + START, "-nostdlib", f"-L{musl}", "-l:libc.so", f"-Wl,--dynamic-linker={musl}/libc.so")
elif sys.argv[1] == "glibc":
    root = glob.glob("old/*/sysroot")[0]
    tool = [
        f"{root}/lib64/ld-2.17.so",
        "--library-path",
        f"{root}/lib64",
        f"{root}/usr/bin/getconf",
        "GNU_LIBC_VERSION",
    ]
else:
    tool = build(MAIN, "-fsanitize=thread")
status = subprocess.run(tool).returncode
print("the tool's status:", status)
sys.exit(bool(status))
