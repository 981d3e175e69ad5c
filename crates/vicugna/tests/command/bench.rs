use std::fs;

use serde_json::{Value, json};

use crate::{CHAT, CHAT_FOLDER, Folder, NO_TOKENIZER, Outcome, fixture, vicugna};

fn bench(flags: &str) -> assert_cmd::Command {
    let mut command = vicugna(&["bench", "-r", "1"]);
    command.args(flags.split(' '));
    command
}

fn llama_bench_fields() -> String {
    fs::read_to_string(fixture("bench-fields.csv")).unwrap()
}

#[test]
fn lists_and_ranges_are_swept_in_llama_benchs_order() {
    let table = bench("-p 4-8*2 -p 5 -n 2 -pg 3,2 -d 0,6 -t 1,2 -fa 1 -ngl 99 -mmp 0 -m").arg(NO_TOKENIZER).stdout();
    assert!(table.starts_with(&fs::read_to_string(fixture("bench-heading.md")).unwrap()), "{table}");
    let rows = table.lines().skip(2).take_while(|row| !row.is_empty());
    let found: Vec<_> =
        rows.map(|row| row.split('|').skip(5).take(2).map(str::trim).collect::<Vec<_>>().join(" ")).collect();
    let at = |threads, depth| ["pp4", "pp8", "pp5", "tg2", "pp3+tg2"].map(|test| format!("{threads} {test}{depth}"));
    assert_eq!(found, [at(1, ""), at(1, " @ d6"), at(2, ""), at(2, " @ d6")].concat());
}

#[test]
fn json_has_llama_benchs_fields_and_consistent_figures() {
    let (json, lines) =
        bench("-p 8 -n 0 -r 3 -ctk f32 -o json -oe jsonl -m").arg(format!("{CHAT},{CHAT_FOLDER}")).both();
    let records: Vec<Value> = serde_json::from_str(&json).unwrap();
    assert_eq!(records, lines.lines().map(|line| line.parse::<Value>().unwrap()).collect::<Vec<_>>());
    assert_eq!(records.len(), 2);
    for record in records {
        let names: Vec<_> = record.as_object().unwrap().keys().cloned().collect();
        assert_eq!(
            names.join(","),
            format!("{},samples_ns,samples_ts,model_sha256,instruction_set", llama_bench_fields().trim())
        );
        // Embeddings, and in each of two layers the attention, the MLP and two norms, then the last norm.
        assert_eq!(record["model_n_params"], 384 * 64 + 2 * (64 * (64 + 32 + 32 + 64) + 3 * 64 * 96 + 2 * 64) + 64);
        assert_eq!(record["type_k"], "f32");
        let speeds = record["samples_ns"].as_array().unwrap().iter().map(|time| 8e9 / time.as_f64().unwrap());
        assert!((speeds.sum::<f64>() / 3.0 / record["avg_ts"].as_f64().unwrap() - 1.0).abs() < 1e-9, "{record}");
    }
}

#[cfg(unix)]
#[test]
fn a_files_name_stays_text_in_csv_and_sql() {
    const NAME: &str = "=1+\"2\"'); DROP TABLE llama_bench; --";
    let folder = Folder::new();
    folder.write(NAME, fs::read(CHAT).unwrap());
    let (csv, sql) = bench("-p 2 -n 0 -o csv -oe sql -m").arg(NAME).current_dir(folder.path("")).both();
    assert!(csv.starts_with(&llama_bench_fields()), "{csv}");
    assert!(csv.contains(r#","'=1+""2""'); DROP TABLE llama_bench; --","#), "{csv}");
    assert!(sql.starts_with("CREATE TABLE IF NOT EXISTS llama_bench (\n  build_commit TEXT,\n  build_number INTEGER,"));
    assert!(sql.contains(r#", '=1+"2"''); DROP TABLE llama_bench; --', "#), "{sql}");
}

#[test]
fn the_results_before_a_failure_are_a_whole_document() {
    let folder = Folder::new();
    let output = bench("-p 2 -n 0 -o json").args([CHAT, &folder.write("bad.gguf", "no")]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&output.stdout).unwrap().len(), 1);
}

#[test]
fn senseless_sweeps_are_wrong_usage() {
    for flags in ["-p 0 -n 0", "-p 1-9*1", "-p 1-9999 -d 1-9999", "-t 0", "-r 0", "-pg 5", "-o xml", "-embd 1", "-n -1"]
    {
        bench(flags).arg(CHAT).fails(2, &[]);
    }
    bench("-p 1").fails(2, &["-m"]);
    bench("-p 4000000000").arg(CHAT).fails(1, &["4000000000"]);
}

#[test]
fn two_reports_are_compared_test_by_test() {
    let folder = Folder::new();
    let row = |threads: u32, prompt: u32, mean: f64, deviation: f64| json!({ "model_type": "m", "n_threads": threads, "n_prompt": prompt, "n_gen": 0, "avg_ts": mean, "stddev_ts": deviation });
    let a = folder.write(
        "a.json",
        format!("\u{feff}{:#}", json!([row(1, 8, 100.0, 3.0), row(2, 8, 200.0, 0.0), row(2, 9, 1.0, 0.0)])),
    );
    let b = folder.write("b.jsonl", format!("{}\r\n{}\r\n", row(2, 8, 100.0, 0.0), row(1, 8, 200.0, 8.0)));
    let (table, notes) = vicugna(&["bench", "compare", &a, &b]).both();
    let ratios = Vec::from_iter(table.lines().skip(4).map(|line| line.rsplit("  ").next().unwrap()));
    assert_eq!((ratios, notes.as_str()), (vec!["2.000 ± 0.100", "0.500 ± 0.000"], "only A has pp9 of m\n"));

    let ours = [CHAT, CHAT_FOLDER].map(|model| bench("-p 8 -n 2 -o json").arg(model).stdout());
    let [file, safetensors] = [0, 1].map(|index| folder.write(&format!("{index}.json"), &ours[index]));
    let (table, notes) = vicugna(&["bench", "compare", fixture("llama-bench.json").to_str().unwrap(), &file]).both();
    assert!(
        table.contains("pp8") && table.contains("tg2") && table.contains("B: vicugna-") && notes.is_empty(),
        "{table}{notes}"
    );
    assert!(vicugna(&["bench", "compare", &file, &safetensors]).both().1.contains("different model files"));
    vicugna(&["bench", "compare", &a, &folder.write("table.md", "| model |")]).fails(1, &["table.md", "-o json"]);
    vicugna(&["bench", "compare", &a]).fails(2, &["two reports"]);
}
