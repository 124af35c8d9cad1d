// gramfit._cpu: which instruction sets were built, and which this processor runs. It is compiled
// for the baseline, and is all that runs before one of the cores is chosen.
#include <Python.h>

namespace {

const char* supported_sets() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "baseline";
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
