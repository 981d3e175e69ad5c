//! Prometheus metrics, under llama-server's names, and under vLLM's for the gauges by which gateways route.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::call::Observed;

pub async fn report(Observed(model): Observed) -> impl IntoResponse {
    let usage = model.service.usage();
    let [prompt_tokens, reply_tokens] = [usage.prompt_tokens, usage.reply_tokens].map(|count| count as f64);
    let [prompt_time, reply_time] = [usage.prompt_time, usage.reply_time].map(|time| time.as_secs_f64());
    let ratio = |amount: f64, per: f64| if per > 0.0 { amount / per } else { 0.0 };
    let (running, waiting) = (usage.running as f64, usage.requests.saturating_sub(usage.running) as f64);
    let metrics = [
        ("prompt_tokens_total", "Prompt tokens computed.", prompt_tokens),
        ("prompt_seconds_total", "Time that requests spent on their prompts.", prompt_time),
        ("tokens_predicted_total", "Tokens generated.", reply_tokens),
        ("tokens_predicted_seconds_total", "Time that requests spent generating.", reply_time),
        ("n_decode_total", "Steps run.", usage.steps as f64),
        ("spec_decode_num_draft_tokens_total", "Guessed tokens tried.", usage.drafted_tokens as f64),
        ("spec_decode_num_accepted_tokens_total", "Guessed tokens that were right.", usage.accepted_tokens as f64),
        ("n_tokens_max", "The longest prompt and reply.", usage.longest_sequence as f64),
        (
            "n_busy_slots_per_decode",
            "Mean requests at work in a step.",
            ratio(usage.busy_slots as f64, usage.steps as f64),
        ),
        ("prompt_tokens_seconds", "Mean prompt tokens in a second.", ratio(prompt_tokens, prompt_time)),
        ("predicted_tokens_seconds", "Mean tokens generated in a second.", ratio(reply_tokens, reply_time)),
        ("requests_processing", "Requests at work.", running),
        ("requests_deferred", "Requests that wait.", waiting),
    ];
    let gauges = [
        ("num_requests_running", "Requests at work.", running),
        ("num_requests_waiting", "Requests that wait.", waiting),
        ("kv_cache_usage_perc", "The share of the cache that requests hold, from 0 to 1.", usage.cache_use),
    ];
    let line = |family: &str, (name, help, value): (&str, &str, f64)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP {family}:{name} {help}\n# TYPE {family}:{name} {kind}\n{family}:{name} {value}\n")
    };
    let lines = metrics.map(|own| line("llamacpp", own)).concat() + &gauges.map(|own| line("vllm", own)).concat();
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], lines)
}
