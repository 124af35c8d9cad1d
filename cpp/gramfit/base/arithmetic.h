// Double-double needs every rounding to happen where it is written. A compiler that takes liberties
// would not crash it, but would quietly cost digits, so the compiled code is put to the test.
#pragma once

namespace gramfit {

/// What the compiler does that it must not, such as "fuses products with sums"; null if nothing.
const char* arithmetic_fault();

}  // namespace gramfit
