// What both stand-in radios hear, and their log. The environment sets them up:
//   STAND_IN_AIR       cf32 samples at the radio's rate, which begin once it is tuned to them
//   STAND_IN_CARRIER   where they lie, in Hz by the radio's own crystal
//   STAND_IN_OVERFLOW  the sample of them at which an overflow comes, and how many it loses
//   STAND_IN_LOG       a file for what happened, a line for each event
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace {

using Sample = std::complex<float>;

std::string setting(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

template <class... Values>
void note(const char* event, Values... values) {
    std::ostringstream line;
    line.precision(15);
    line << event;
    ((line << ' ' << values), ...);
    std::ofstream(setting("STAND_IN_LOG"), std::ios::app) << line.str() + '\n';
}

class Air {
public:
    Air() : file_(setting("STAND_IN_AIR"), std::ios::binary) {
        std::istringstream(setting("STAND_IN_CARRIER")) >> carrier_;
        std::istringstream(setting("STAND_IN_OVERFLOW")) >> overflow_at_ >> lost_;
    }

    std::atomic<double> rate{1e6}, tuned{0};
    long long clock = 0; // in samples

    void start() { due_ = std::chrono::steady_clock::now(); }

    // As long as so many samples take. A retune holds from here on.
    void wait(size_t count) {
        due_ += std::chrono::nanoseconds(std::llround(1e9 * count / rate));
        std::this_thread::sleep_until(due_);
        cycles_ = (carrier_ - tuned) / rate;
    }

    bool overflows() {
        if (!lost_ || played_ < overflow_at_)
            return false;
        note("overflow", played_, lost_);
        for (; lost_; --lost_)
            next();
        return true;
    }

    // With a DC spike, in the steps of 8 bits.
    Sample next() {
        Sample heard;
        if (played_ || std::abs(cycles_) < 0.5) {
            if (!played_++)
                note("began", clock);
            file_.read(reinterpret_cast<char*>(&heard), sizeof heard);
        }
        ++clock;
        phase_ = std::remainder(phase_ + cycles_, 1);
        heard = heard * std::polar(1.f, float(2 * M_PI * phase_)) + Sample(0.1f, -0.06f);
        const auto step = [](float part) {
            return std::clamp(std::round(128 * part), -128.f, 127.f) / 128;
        };
        return {step(heard.real()), step(heard.imag())};
    }

private:
    std::ifstream file_;
    double carrier_ = 0, phase_ = 0, cycles_ = 1;
    long long played_ = 0, overflow_at_ = 0, lost_ = 0;
    std::chrono::steady_clock::time_point due_;
};

} // namespace
