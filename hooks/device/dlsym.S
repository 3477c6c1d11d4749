// dlsym finds its caller's scope from the return address, so the hook must jump on, never call.
// It asks memvigil_route_dlsym where to, with the arguments saved.

#if defined(__x86_64__)
#include <cet.h>
#endif

        .text
        .globl  dlsym
        .type   dlsym, %function
        .p2align 4
dlsym:
        .cfi_startproc
#if defined(__x86_64__)
        _CET_ENDBR
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov     %rdi, 0(%rsp)
        mov     %rsi, 8(%rsp)
        mov     24(%rsp), %rdx
        call    memvigil_route_dlsym
        mov     0(%rsp), %rdi
        mov     8(%rsp), %rsi
        add     $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp     *%rax
#elif defined(__aarch64__)
        hint    34  // bti c
        stp     x29, x30, [sp, -32]!
        .cfi_adjust_cfa_offset 32
        .cfi_rel_offset x29, 0
        .cfi_rel_offset x30, 8
        mov     x29, sp
        stp     x0, x1, [sp, 16]
        mov     x2, x30
        bl      memvigil_route_dlsym
        mov     x16, x0  // a `bti c` accepts a jump through x16
        ldp     x0, x1, [sp, 16]
        ldp     x29, x30, [sp], 32
        .cfi_adjust_cfa_offset -32
        .cfi_restore x29
        .cfi_restore x30
        br      x16
#endif
        .cfi_endproc
        .size   dlsym, . - dlsym

        .section .note.GNU-stack, "", %progbits
