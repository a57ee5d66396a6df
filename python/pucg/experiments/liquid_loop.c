// Drives liquid-dsp from C, since a Python call for each symbol would be unfair.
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

// Writes a QPSK frame with a CRC-32 and these codes, at 2 samples a symbol. Returns its length.
long send_coded_frame(const unsigned char* data, unsigned length, const char* outer,
                      const char* inner, float complex* x) {
    static flexframegen generator;
    flexframegenprops_s properties = {LIQUID_CRC_32, liquid_getopt_str2fec(outer),
                                      liquid_getopt_str2fec(inner), LIQUID_MODEM_QPSK};
    if (!generator) generator = flexframegen_create(NULL);
    flexframegen_setprops(generator, &properties);
    flexframegen_assemble(generator, NULL, data, length);
    long count = flexframegen_getframelen(generator);
    flexframegen_write_samples(generator, x, count);
    return count;
}

long send_frame(const unsigned char* data, unsigned length, float complex* x) {
    return send_coded_frame(data, length, "none", "none", x);
}

long receive_coded_frames(float complex* x, long count, int soft) {
    flexframesync receiver = flexframesync_create(NULL, NULL);
    flexframesync_decode_header_soft(receiver, soft);
    flexframesync_decode_payload_soft(receiver, soft);
    flexframesync_execute(receiver, x, count);
    long valid = flexframesync_get_framedatastats(receiver).num_payloads_valid;
    flexframesync_destroy(receiver);
    return valid;
}

long receive_frames(float complex* x, long count) {
    return receive_coded_frames(x, count, 0);
}
