// Drives speexdsp's echo canceller from C, a frame at a time.
#include <speex/speex_echo.h>

void cancel(int taps, int frame, int rate, const short* far, const short* microphone, long count,
            short* out) {
    SpeexEchoState* state = speex_echo_state_init(frame, taps);
    speex_echo_ctl(state, SPEEX_ECHO_SET_SAMPLING_RATE, &rate);
    for (long n = 0; n + frame <= count; n += frame) {
        speex_echo_cancellation(state, microphone + n, far + n, out + n);
    }
    speex_echo_state_destroy(state);
}
