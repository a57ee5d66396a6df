// Drives liquid-dsp's equalizers from C, since a Python call for each symbol would be unfair.
#include <complex.h>
#include <math.h>

#include <liquid/liquid.h>

static float complex decide(float complex y) {
    return copysignf((float)M_SQRT2, crealf(y)) + I * copysignf((float)M_SQRT2, cimagf(y));
}

#define LOOP(kind, bandwidth)                                                                      \
    void run_##kind(unsigned taps, const float complex* x, const float complex* desired,           \
                    long period, long trained, long count, float complex* y) {                     \
        kind##_cccf equalizer = kind##_cccf_create(NULL, taps);                                    \
        kind##_cccf_set_bw(equalizer, bandwidth);                                                  \
        for (long n = 0, k = 0; n < count; ++n, k = k + 1 == period ? 0 : k + 1) {                 \
            kind##_cccf_push(equalizer, x[k]);                                                     \
            kind##_cccf_execute(equalizer, &y[k]);                                                 \
            kind##_cccf_step(equalizer, n < trained ? desired[k] : decide(y[k]), y[k]);            \
        }                                                                                          \
        kind##_cccf_destroy(equalizer);                                                            \
    }

LOOP(eqlms, 0.1f)
LOOP(eqrls, 0.999f)
