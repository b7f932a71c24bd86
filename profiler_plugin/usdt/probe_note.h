// Emits a USDT probe: a no-op instruction, and an ELF note in SystemTap's version 3 format that
// tells tracers its address, its semaphore and where its arguments are.

#ifndef KEYWAY_PROFILER_PLUGIN_USDT_PROBE_NOTE_H_
#define KEYWAY_PROFILER_PLUGIN_USDT_PROBE_NOTE_H_

// Defines the symbol _.stapsdt.base. A tracer compares its actual address with the one recorded in
// a note, to correct the probe's address if the file was relocated after linking. All the USDT
// probes in a binary share the symbol, including those from <sys/sdt.h>.
#define KEYWAY_USDT_DEFINE_BASE()                                              \
  __asm__(                                                                     \
      ".pushsection .stapsdt.base, \"aG\", %progbits, .stapsdt.base, comdat\n" \
      ".weak _.stapsdt.base\n"                                                 \
      ".hidden _.stapsdt.base\n"                                               \
      "_.stapsdt.base: .space 1\n"                                             \
      ".size _.stapsdt.base, 1\n"                                              \
      ".popsection\n")

#if defined(__aarch64__)
#define KEYWAY_USDT_JUMP "b"
#else
#define KEYWAY_USDT_JUMP "jmp"
#endif

// `semaphore` is an assembler expression for the semaphore's address. `arguments` gives each
// operand's size in bytes, negative if it is signed, as in "8@%0 -8@%1". The rest are the operands.
// The "memory" clobber makes the compiler store whatever they point to before the probe fires.
//
// The probe's name is also embedded in the code, and jumped over. That makes every probe site
// different, so a linker that folds identical functions cannot merge two of them.
#define KEYWAY_USDT_PROBE(name, semaphore, arguments, ...)         \
  __asm__ volatile("990: nop\n" KEYWAY_USDT_JUMP                   \
                   " 995f\n"                                       \
                   ".ascii \"" name                                \
                   "\"\n"                                          \
                   ".balign 4\n"                                   \
                   "995:\n"                                        \
                   ".pushsection .note.stapsdt, \"\", %%note\n"    \
                   ".balign 4\n"                                   \
                   ".4byte 992f - 991f, 994f - 993f, 3\n"          \
                   "991: .asciz \"stapsdt\"\n"                     \
                   "992: .balign 4\n"                              \
                   "993: .8byte 990b, _.stapsdt.base, " semaphore  \
                   "\n"                                            \
                   ".asciz \"keyway\", \"" name "\", \"" arguments \
                   "\"\n"                                          \
                   "994: .balign 4\n"                              \
                   ".popsection\n"                                 \
                   :                                               \
                   : __VA_ARGS__                                   \
                   : "memory")

#endif  // KEYWAY_PROFILER_PLUGIN_USDT_PROBE_NOTE_H_
