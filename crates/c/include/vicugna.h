/* Vicugna's C API, generated from src/lib.rs. Text is UTF-8 and ends with a zero byte. */

#ifndef VICUGNA_H
#define VICUGNA_H

#include <stdbool.h>
#include <stddef.h>

// A loaded model. Any number of threads may use it at once.
typedef struct VicugnaModel VicugnaModel;

typedef struct VicugnaMessage {
  // Such as "system", "user" or "assistant".
  const char *role;
  const char *content;
} VicugnaMessage;

// Gets each piece of a reply on the calling thread: whole characters, valid until it returns. Returning false ends the
// reply. It must not throw or jump out.
typedef bool (*VicugnaListener)(const char *piece, void *context);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why the last call on this thread that failed did so. It is valid until the next one fails.
const char *vicugna_error(void);

// Loads a file, a folder or `owner/repo[:quant]`. `options` is a JSON object or NULL. Returns NULL on failure.
struct VicugnaModel *vicugna_load(const char *source, const char *options);

// Frees a model that no call is using. NULL is allowed.
void vicugna_free(struct VicugnaModel *model);

// A line for each thing that the user should know about the load, such as a GPU that could not be used.
const char *vicugna_warnings(const struct VicugnaModel *model);

// Writes the assistant's next message. `settings` is a JSON object or NULL. Returns false on failure.
bool vicugna_chat(const struct VicugnaModel *model,
                  const struct VicugnaMessage *messages,
                  size_t count,
                  const char *settings,
                  VicugnaListener listener,
                  void *context);

// Continues a text as it is, with no template. It is otherwise like `vicugna_chat`.
bool vicugna_complete(const struct VicugnaModel *model,
                      const char *prompt,
                      const char *settings,
                      VicugnaListener listener,
                      void *context);

// The numbers in a vector of a model that embeds. Returns 0 on failure.
size_t vicugna_embedding_width(const struct VicugnaModel *model);

// Writes a vector of length 1 for each text to `vectors`, which has room for `room` numbers. Returns false on failure.
bool vicugna_embed(const struct VicugnaModel *model,
                   const char *const *texts,
                   size_t count,
                   float *vectors,
                   size_t room);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VICUGNA_H */
