// gramfit._cpu: which instruction sets were built, and which this processor runs. It is compiled
// for the baseline, and is all that runs before one of the cores is chosen.
#include <Python.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace {

#ifdef __x86_64__
bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// The registers that the operating system saves when it switches threads, as bits of XCR0.
constexpr unsigned kSavesAvx = 0x06;
constexpr unsigned kSavesAvx512 = 0xe6;

/// Asks the processor itself: __builtin_cpu_supports needs a library that clang-cl does not link.
const char* supported_sets() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  if (!has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return "baseline";
  unsigned saved = 0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  const bool known = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0;
  if (!known || !has_all(saved, kSavesAvx) || !has_all(ebx, bit_AVX2)) return "baseline";
  const bool avx512 = has_all(saved, kSavesAvx512) &&
                      has_all(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW);
  return avx512 ? "avx512 avx2 baseline" : "avx2 baseline";
}
#else
const char* supported_sets() { return "baseline"; }
#endif

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT: Python fixes the name
  static PyModuleDef definition{.m_base = PyModuleDef_HEAD_INIT, .m_name = "_cpu"};
  PyObject* module = PyModule_Create(&definition);
  if (module == nullptr || PyModule_AddStringConstant(module, "built", GRAMFIT_SETS) < 0 ||
      PyModule_AddStringConstant(module, "supported", supported_sets()) < 0) {
    Py_CLEAR(module);
  }
#ifdef Py_GIL_DISABLED
  if (module != nullptr) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}
