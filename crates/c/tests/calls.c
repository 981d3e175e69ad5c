// Calls each function, rightly and wrongly: calls CHAT_MODEL EMBEDDING_MODEL
#include <assert.h>
#include <math.h>
#include <string.h>

#include "vicugna.h"

#define FAILS(call, cause) assert(!(call) && strstr(vicugna_error(), cause))

static bool append(const char *piece, void *text) {
    return strcat(text, piece);
}

static bool stop_at_once(const char *piece, void *count) {
    *(int *)count += *piece != 0;
    return false;
}

int main(int argc, char **argv) {
    assert(argc == 3 && !*vicugna_error());
    FAILS(vicugna_load(NULL, NULL), "the source is NULL");
    FAILS(vicugna_load("absent.gguf", NULL), "absent.gguf");
    FAILS(vicugna_load("\xff", NULL), "not UTF-8");
    FAILS(vicugna_load(argv[1], "{\"thread\": 1}"), "unknown field `thread`");
    FAILS(vicugna_load(argv[1], "[]"), "expected a map");
    VicugnaModel *model = vicugna_load(argv[1], "{\"device\": \"cpu\"}"), *embedder = vicugna_load(argv[2], NULL);
    assert(model && embedder && !*vicugna_warnings(model));

    char text[64] = "";
    int pieces = 0;
    VicugnaMessage question = {"user", "Γεια"}, empty = {"user", NULL};
    assert(vicugna_chat(model, &question, 1, "{\"regex\": \"ναι 是\"}", append, text) && !strcmp(text, "ναι 是"));
    assert(vicugna_complete(model, "The sky", "{\"ignore_eos\": true}", stop_at_once, &pieces) && pieces == 1);
    FAILS(vicugna_chat(NULL, &question, 1, NULL, append, text), "the model is NULL");
    FAILS(vicugna_chat(model, NULL, 1, NULL, append, text), "messages is NULL");
    FAILS(vicugna_chat(model, &empty, 1, NULL, append, text), "a content is NULL");
    FAILS(vicugna_chat(model, &question, 1, NULL, NULL, text), "the listener is NULL");
    FAILS(vicugna_complete(model, "The sky", "{\"top_k\": -1}", append, text), "top_k");

    const char *texts[] = {"A blue sky", "A red crab"};
    size_t width = vicugna_embedding_width(embedder);
    float vectors[2 * width], squares = 0;
    assert(vicugna_embed(embedder, texts, 2, vectors, 2 * width));
    for (size_t at = 0; at < 2 * width; at++) squares += vectors[at] * vectors[at];
    assert(fabsf(squares - 2) < 1e-4f);
    FAILS(vicugna_embed(embedder, texts, 2, vectors, width), "need room");
    FAILS(vicugna_embed(model, texts, 2, vectors, 2 * width), "cannot embed");

    vicugna_free(model);
    vicugna_free(embedder);
    vicugna_free(NULL);
}
