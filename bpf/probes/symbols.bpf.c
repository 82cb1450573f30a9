/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* Looks up one of the kernel's symbols. It is attached to nothing: the recorder runs it. */
#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define TEXT_WORDS 56

/* Whichever of the two is zero gets filled in. */
struct question {
    __u64 address;
    __u64 text[TEXT_WORDS];
};

SEC("?syscall") int brr_symbols(struct question *question)
{
    static const char format[] = "%pS";
    __u64 text[TEXT_WORDS];
    __u64 address = question->address;

    /* Helpers take no pointer into the context, and it can be read only at fixed offsets. */
#pragma unroll
    for (int word = 0; word < TEXT_WORDS; word++)
        text[word] = question->text[word];
    if (address)
        bpf_snprintf((char *)text, sizeof(text), format, &address, sizeof(address));
    else
        bpf_kallsyms_lookup_name((char *)text, sizeof(text), 0, &address);
    /* Or the compiler keeps a pointer to the text from above, which the verifier refuses. */
    asm volatile("" : "+r"(question));
    question->address = address;
#pragma unroll
    for (int word = 0; word < TEXT_WORDS; word++)
        question->text[word] = text[word];
    return 0;
}
