// Streams a reply: chat MODEL QUESTION [SETTINGS]
#include <stdio.h>

#include "vicugna.h"

static bool print(const char *piece, void *file) {
    return fputs(piece, file) >= 0 && fflush(file) == 0;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("give a model and a question\n", stderr);
        return 2;
    }
    VicugnaModel *model = vicugna_load(argv[1], NULL);
    VicugnaMessage question = {"user", argv[2]};
    const char *settings = argc > 3 ? argv[3] : "{\"max_tokens\": 200}";
    bool is_done = model && vicugna_chat(model, &question, 1, settings, print, stdout);
    if (!is_done) fprintf(stderr, "error: %s\n", vicugna_error());
    vicugna_free(model);
    return !is_done;
}
