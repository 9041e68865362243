// Functions that no kernel has, summed from their series in double precision. The C library's
// versions are not used because their last bit differs between systems.
#pragma once

namespace bitmill::series {

double pow(double base, double exponent);
double sin(double x);
double cos(double x);

}  // namespace bitmill::series
