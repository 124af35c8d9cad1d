// gramfit._cpu: which instruction sets were built, and which this processor runs. It is compiled
// for the baseline, and is all that runs before one of the cores is chosen.
#include <Python.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace {

#ifdef __x86_64__
/// Clang 16 does not know F16C as an argument of __builtin_cpu_supports.
bool supports_f16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

const char* supported_sets() {
#ifdef __x86_64__
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && supports_f16c();
  if (!avx2) return "baseline";
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return avx512 ? "avx512 avx2 baseline" : "avx2 baseline";
#else
  return "baseline";
#endif
}

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT: Python fixes the name
  static PyModuleDef definition{.m_base = PyModuleDef_HEAD_INIT, .m_name = "_cpu"};
  PyObject* module = PyModule_Create(&definition);
  if (module == nullptr || PyModule_AddStringConstant(module, "built", GRAMFIT_SETS) < 0 ||
      PyModule_AddStringConstant(module, "supported", supported_sets()) < 0) {
    Py_CLEAR(module);
  }
  return module;
}
