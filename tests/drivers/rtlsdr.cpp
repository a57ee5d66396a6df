// Preloaded in place of librtlsdr, under the real SoapyRTLSDR.
#include "air.hpp"

#include <cstdint>
#include <cstring>
#include <vector>

namespace {

Air air;
std::atomic<bool> reading{false};
constexpr int r820t = 5;

} // namespace

extern "C" {

uint32_t rtlsdr_get_device_count() {
    return 1;
}
const char* rtlsdr_get_device_name(uint32_t) {
    return "Stand-in";
}
int rtlsdr_get_device_usb_strings(uint32_t, char* maker, char* product, char* serial) {
    for (char* text : {maker, product, serial})
        std::strcpy(text, "stand_in");
    return 0;
}
int rtlsdr_open(void** device, uint32_t) {
    return *device = &air, 0;
}
int rtlsdr_get_tuner_type(void*) {
    return r820t;
}
int rtlsdr_get_tuner_gains(void*, int* tenths) {
    if (tenths)
        tenths[0] = 0, tenths[1] = 496;
    return 2;
}
int rtlsdr_set_tuner_gain(void*, int tenths) {
    return note("gain", tenths / 10.0), 0;
}
int rtlsdr_set_center_freq(void*, uint32_t hertz) {
    return note("tuned", air.tuned = hertz), 0;
}
uint32_t rtlsdr_get_center_freq(void*) {
    return air.tuned;
}
int rtlsdr_set_sample_rate(void*, uint32_t rate) {
    return note("rate", air.rate = rate), 0;
}
uint32_t rtlsdr_get_sample_rate(void*) {
    return air.rate;
}
int rtlsdr_reset_buffer(void*) {
    return reading = true, 0;
}
int rtlsdr_cancel_async(void*) {
    return reading = false, 0;
}

int rtlsdr_read_async(void*, void (*deliver)(uint8_t*, uint32_t, void*), void* context, uint32_t,
                      uint32_t length) {
    std::vector<uint8_t> bytes(length);
    for (air.start(); reading;) {
        if (air.overflows()) {
            // More than the driver can hold, all at once, as if its reader had stalled.
            std::fill(bytes.begin(), bytes.end(), 128);
            for (int each = 0; each < 100; ++each)
                deliver(bytes.data(), length, context);
            air.start();
        }
        for (uint32_t at = 0; at < length; at += 2) {
            const Sample heard = 128.f * air.next() + Sample(128, 128);
            bytes[at] = heard.real(), bytes[at + 1] = heard.imag();
        }
        air.wait(length / 2);
        deliver(bytes.data(), length, context);
    }
    return 0;
}

#define SUCCEEDS(name)                                                                             \
    int rtlsdr_##name() {                                                                          \
        return 0;                                                                                  \
    }
// clang-format off
SUCCEEDS(close) SUCCEEDS(get_freq_correction) SUCCEEDS(get_index_by_serial) SUCCEEDS(get_tuner_gain)
SUCCEEDS(set_agc_mode) SUCCEEDS(set_bias_tee) SUCCEEDS(set_direct_sampling) SUCCEEDS(set_dithering)
SUCCEEDS(set_freq_correction) SUCCEEDS(set_offset_tuning) SUCCEEDS(set_testmode)
SUCCEEDS(set_tuner_bandwidth) SUCCEEDS(set_tuner_gain_mode) SUCCEEDS(set_tuner_if_gain)
// clang-format on
}
