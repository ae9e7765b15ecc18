# Directives, expressions, addresses and jumps. It is only assembled and linked.
	.set	COUNT, 3
	WIDTH = (COUNT + 1) * 2 | 1 << 4
	.macro	save first, second=%rbp, rest:vararg
	push	\first
	push	\second
	.ifnb	\rest
	save	\rest
	.endif
.Lsaved\@:
	.endm

	.text
	.globl	_start
	.type	_start, @function
_start:	.cfi_startproc
	push	%rbp; .cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp, 0
	mov	%rsp, %rbp
	.cfi_def_cfa_register rbp
	.cfi_remember_state
	save	%r12, %r13, %r14
	.cfi_escape 0x0f, 2, 0x77, 8
	save	second=%rax, first=%rbx
	.cfi_restore_state
	.irp	number, 8, 9
	xor	%r\number\()d, %r\number\()d
	.endr
	.irpc	digit, 012
	pxor	%xmm\digit, %xmm\digit
	.endr
	.if	COUNT > 5
	hlt
	.elseif	COUNT == 3
1:	.rept	COUNT
	nop	/* three */
	.endr
	.else
	hlt
	.endif
	loop	1b
	jrcxz	1b
	jz	1f
	.fill	123, 1, 0x90
	jmp	1b
1:	jnc	2f
	.skip	128, 0xcc
2:	call	helper
	call	soft@PLT
	jmp	cold
	.p2align 3
	jmp	*cases(,%rax,8)
	call	*8(%rax)
	notrack jmp *%rcx
	mov	$greeting, %edi
	movq	$greeting + 1, (%r12)
	movabs	$greeting, %r9
	pushq	$cases
	mov	$length, %edx
	movb	$'a', greeting + 2(%rip)
	cmpl	$1000, counter(%rip)
	mov	counter(%rbx,%r13,2), %ax
	mov	(%r13), %eax
	mov	(%eax,%ecx), %eax
	mov	0x1234, %ecx
	mov	%gs:WIDTH(%rsp), %rax
	mov	%fs:own@tpoff, %eax
	lea	-4(%rip), %rax
	lock cmpxchg16b (%rdi)
	rep stosq
	repne scasb
	movsb	(%rsi), (%rdi)
	lods	(%rsi), %eax
	ret	$8
	.cfi_endproc
	.size	_start, . - _start

	.intel_syntax noprefix
helper:	mov	rax, qword ptr fs:[0x28]
	mov	ecx, dword ptr [rip + counter + 4]
	lea	rax, [rbx + rcx*8 - WIDTH]
	lea	rax, [4*rcx + 0x10]
	mov	edx, offset greeting
	mov	eax, dword ptr counter[rbx]
	movzx	eax, byte ptr [rsi + rdi]
	rep movsq
	jmp	qword ptr [rax]
	jne	helper
	mov	eax, -16 & 0xff
	mov	eax, 13 + 7 & ~7
	mov	eax, (1 << 4 - 1) + 1 | 2 ^ 3 & 6
	mov	rax, -16 >> 1
	lea	eax, [rax - 6 & 3]
	.set	SUM, 1 + 2 << 3
	mov	eax, SUM
	.att_syntax
	lock incl .(%rip)

	.section .text.cold, "ax", @progbits
	.weak	soft
	.hidden	soft
soft:
cold:	ud2
	.pushsection table, "a"
	.balign	4
	.long	cold - ., 1b - _start
	.popsection
	int3
	.section .note.example, "a", @note
	.long	0, 0, 1
	.previous
	ret

	.section .rodata
greeting: .ascii "a\tb\x41\101\"", "#;"
	.asciz	"end"
	length = . - greeting
	.balign	8, 0xff
cases:	.quad	helper, cold + 1
	.byte	-1, 0b101, 017, '\n', 7 % 4, ~5 & 0xf, 2 > 1, !0
	.short	length, 3f - greeting
	.uleb128 300
	.sleb128 -300
	.float	1.5
	.double	-2.5e10
	.octa	0x0123456789abcdef0123456789abcdef
3:	.fill	2, 4, 0x01020304
	.data
	.type	counter, @object
	.size	counter, 8
counter: .zero	8
	.subsection 2
	.byte	2
	.subsection 1
	.byte	1
	.subsection 0
	.long	twice
	.set	twice, 1
	.long	twice
	.set	twice, 2
	.long	twice
	.globl	other_name
	.set	other_name, counter
	.comm	shared, 24, 8
	.section .tdata, "awT", @progbits
own:	.long	1
