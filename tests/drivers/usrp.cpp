// A SoapySDR device that UHD takes for a USRP, as type=soapy,driver=stand_in.
// It adds what it transmits to the file STAND_IN_SENT.
#include "air.hpp"

#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>

namespace {

using namespace SoapySDR;

constexpr size_t packet = 363;
constexpr long long first_second = 1'800'000'000;

class Usrp : public Device {
public:
    size_t getNumChannels(int) const override { return 1; }
    std::vector<std::string> listAntennas(int, size_t) const override { return {"TX/RX", "RX2"}; }
    std::vector<std::string> listGains(int, size_t) const override { return {"PGA"}; }
    Range getGainRange(int, size_t, const std::string&) const override { return {0, 80, 0.25}; }
    void setGain(int, size_t, const std::string&, double gain) override { note("gain", gain); }

    std::vector<std::string> listFrequencies(int, size_t) const override { return {"RF"}; }
    RangeList getFrequencyRange(int, size_t, const std::string& name) const override {
        return {name == "RF" ? Range(70e6, 6e9) : Range(0, 0)};
    }
    void setFrequency(int, size_t, const std::string& name, double hertz, const Kwargs&) override {
        if (name == "RF")
            note("tuned", air_.tuned = hertz);
    }
    double getFrequency(int, size_t, const std::string& name) const override {
        return name == "RF" ? air_.tuned.load() : 0;
    }
    RangeList getSampleRateRange(int, size_t) const override { return {{2e5, 56e6}}; }
    void setSampleRate(int, size_t, double rate) override { note("rate", air_.rate = rate); }
    double getSampleRate(int, size_t) const override { return air_.rate; }
    double getMasterClockRate() const override { return 32e6; }

    Stream* setupStream(int, const std::string&, const std::vector<size_t>&,
                        const Kwargs&) override {
        return reinterpret_cast<Stream*>(this);
    }
    size_t getStreamMTU(Stream*) const override { return packet; }
    int activateStream(Stream*, int, long long, size_t) override {
        air_.start();
        streaming_ = true;
        return 0;
    }
    int deactivateStream(Stream*, int, long long) override {
        streaming_ = false;
        return 0;
    }

    int readStream(Stream*, void* const* buffers, size_t count, int& flags, long long& time,
                   long) override {
        if (!streaming_)
            return SOAPY_SDR_TIMEOUT;
        if (air_.overflows())
            return SOAPY_SDR_OVERFLOW;
        air_.wait(count = std::min(count, packet));
        flags = SOAPY_SDR_HAS_TIME;
        time = first_second * 1'000'000'000 + std::llround(1e9 * air_.clock / air_.rate);
        std::generate_n(static_cast<Sample*>(buffers[0]), count, [&] { return air_.next(); });
        return count;
    }

    int writeStream(Stream*, const void* const* buffers, size_t count, int& flags, long long time,
                    long) override {
        if (flags & SOAPY_SDR_HAS_TIME)
            note("timed", air_.clock, time);
        air_.wait(count);
        sent_.write(static_cast<const char*>(buffers[0]), count * sizeof(Sample)).flush();
        air_.clock += count;
        if (flags & SOAPY_SDR_END_BURST)
            note("ended", air_.clock);
        return count;
    }
    int readStreamStatus(Stream*, size_t&, int&, long long&, long microseconds) override {
        std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
        return SOAPY_SDR_TIMEOUT;
    }

private:
    Air air_;
    std::atomic<bool> streaming_{false};
    std::ofstream sent_{setting("STAND_IN_SENT"), std::ios::binary};
};

const Registry registry(
    "stand_in", [](const Kwargs&) { return KwargsList{{{"driver", "stand_in"}}}; },
    [](const Kwargs&) -> Device* { return new Usrp; }, SOAPY_SDR_ABI_VERSION);

} // namespace
