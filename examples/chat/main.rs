//! Streams a language model's answer to a prompt. README.md says how to build and run it.

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

use cudarc::driver::CudaContext;
use drydock::{Bundle, Tensor};
use minijinja::context;
use minijinja::syntax::SyntaxConfig;
use tokenizers::{DecodeOptions, EncodeOptions, Result, Tokenizer};

const CACHE_LENGTH: usize = 1024; // as in chat.py

fn main() {
    let mut words: Vec<_> = env::args().skip(1).collect();
    let prints_ids = words.pop_if(|word| word == "--ids").is_some();
    let done = match &words[..] {
        [bundle, folder, prompt] => answer(bundle, Path::new(folder), prompt, prints_ids),
        _ => Err("usage: chat BUNDLE FOLDER PROMPT [--ids]".into()),
    };
    if let Err(error) = done {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn answer(bundle: &str, folder: &Path, prompt: &str, prints_ids: bool) -> Result<()> {
    let tokenizer = tokenizers::from_str(&read(&folder.join("tokenizer.json"))?)?;
    let (mut tokens, end_of_turn) = conversation(&tokenizer, folder, prompt)?;
    if tokens.len() >= CACHE_LENGTH {
        let (count, most) = (tokens.len(), CACHE_LENGTH - 1);
        return Err(format!("the prompt comes to {count} tokens, and at most {most} fit. Shorten it.").into());
    }

    let stream = CudaContext::new(0)?.default_stream();
    let bundle = Bundle::open(bundle)?;
    let (prefill, decode) = (bundle.function("prefill")?, bundle.function("decode")?);
    let mut model = prefill.model()?.weights(&stream).convert().load(folder)?.instance()?;
    let mut ids = stream.alloc_zeros::<i64>(CACHE_LENGTH)?;
    let mut positions = stream.alloc_zeros::<i64>(CACHE_LENGTH)?;
    let mut next = stream.alloc_zeros::<i64>(1)?;

    // One character may span several tokens, so this holds text back until it is whole.
    let mut text = tokenizer.decode_stream(Vec::new(), DecodeOptions::default());
    let (mut out, mut cached) = (io::stdout(), 0);
    while tokens.len() < CACHE_LENGTH {
        let (function, count) = (if cached == 0 { &prefill } else { &decode }, tokens.len() - cached);
        stream.memcpy_htod(&tokens[cached..], &mut ids)?;
        stream.memcpy_htod(&Vec::from_iter(cached as i64..tokens.len() as i64), &mut positions)?;
        let inputs = (Tensor::new(&ids, [1, count]), Tensor::new(&positions, [count]));
        // SAFETY: chat.py built the bundle, and its kernels check each token and position.
        unsafe { model.call(function, &stream, inputs, (&mut next,)) }?;
        model.synchronize()?;
        let token = u32::try_from(stream.clone_dtoh(&next)?[0])?;
        cached = tokens.len();
        tokens.push(token.into());
        match prints_ids {
            true => write!(out, "{token} ")?,
            false => write!(out, "{}", text.step(&[token])?.unwrap_or_default())?,
        }
        if token == end_of_turn {
            return Ok(writeln!(out)?);
        }
        out.flush()?;
    }
    writeln!(out)?;
    eprintln!("The answer stops here, since the cache of {CACHE_LENGTH} tokens is full.");
    Ok(())
}

/// The prompt's tokens within the model's chat template, and the token that ends a turn.
fn conversation(tokenizer: &Tokenizer, folder: &Path, prompt: &str) -> Result<(Vec<i64>, u32)> {
    let config: serde_json::Value = serde_json::from_str(&read(&folder.join("tokenizer_config.json"))?)?;
    let template = match config["chat_template"].as_str() {
        Some(template) => template.to_owned(),
        None => read(&folder.join("chat_template.jinja"))?,
    };
    let [bos_token, eos_token] = ["bos_token", "eos_token"].map(|name| config[name].as_str().unwrap_or_default());
    let end_of_turn = tokenizer.token_to_id(eos_token).ok_or("tokenizer_config.json names no eos_token")?;

    let mut jinja = minijinja::Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?); // as transformers does
    let messages = vec![context! { role => "user", content => prompt }];
    let text =
        jinja.render_str(&template, context! { messages, bos_token, eos_token, add_generation_prompt => true })?;
    let mut options = EncodeOptions::default();
    options.add_special_tokens = false; // the template has them
    let encodings = tokenizer.encode(text.as_str(), &options).wait()?;
    Ok((encodings[0].ids().iter().map(|&id| id.into()).collect(), end_of_turn))
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}
