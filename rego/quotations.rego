# Which of a message's words are the server's own. In "error parsing tool call:
# raw='list overdue invoices'" the word "overdue" is the model's, and says nothing of the account.
#
# A gateway that passes on its provider's error speaks for that provider, so those words stay.
package llmlimit.quotations

import data.llmlimit.tables

# Characters. A cause is stated early, and this bounds the cost of a message that echoes a prompt.
longest_reading := 2000

# A clause with one of these introduces the words of the model, a tool or a server that is no LLM.
other_speakers := [
	" tool", " function", " mcp", " plugin", " connector", " webhook", " callback", " sandbox", " interpreter", " guardrail",
	" parse", " parsing", " unmarshal", " template", " grammar", " schema", " flagged", " moderation",
	" model output", " model's ", " model said", " model wrote", " model generated", " model produced", " model response",
	" generated text", " generated content", " failed_generation", " assistant message", " raw output",
	" download", " fetching", " to fetch", " retrieving", " crawl", " scrap", " image url", " image_url", " file url",
	" web search", " search engine", " search service", " data source", " database", " vector store", " remote server", " external",
	"工具", "插件", "解析", "下载",
]

# A lead-in such as "upstream error (status 429):" has only these, and names that end in "error" or "exception".
plain_words := {word | some word in split(
	concat(" ", [
		"a an the from with by in of to for was is has on during occurred got received returned responded said reported",
		"upstream provider backend gateway proxy channel api llm model service server internal http https rpc grpc",
		"request response call calling stream streaming chat completion completions generation inference generate invoke",
		"failed failure bad unexpected status code statuscode message msg body detail details reason desc cause last original all",
		"access denied permission forbidden unavailable resource exhausted sorry retries attempts after",
		"openai azure anthropic claude google gemini vertex ai bedrock aws groq mistral deepseek openrouter litellm",
	]),
	" ",
)}

# The filter remembers the result, as the arguments are a number and a string.
own_words(status, words) := before_other_speaker(words) if {
	status in tables.echoing_statuses # marks.rego trusts only the opening of these
} else := unquoted(status, before_other_speaker(without_relay(status, words))) if {
	about_account(status)
} else := before_free_text(before_next_sentence(unquoted(status, before_other_speaker(without_relay(status, words)))))

about_account(status) if tables.statuses[status]

about_account(status) if status in {401, 403}

# A limit or a wait may have been read from the words that were left out.
hides_figures(words) if {
	opening := substring(words, 0, longest_reading)
	own := own_words(429, opening)
	own != opening
	numbers(own) < numbers(without_relay(429, opening))
}

# Those in quoted names are no figures.
numbers(words) := count(split(concat(" ", without_names(words)), "#"))

# Clauses

clause_marks := {
	"：": ": ",
	" returned ": " returned: ", " responded ": " responded: ", " replied ": " replied: ", " said ": " said: ",
	" says ": " says: ", " reported ": " reported: ", " failed with ": " failed with: ",
}

clauses(words) := split(strings.replace_n(clause_marks, words), ": ")

last_sentence(clause) := concat("", [" ", sentences[count(sentences) - 1]]) if sentences := split(clause, ". ")

most_lead_ins := 12

lead_ins(parts) := array.slice(parts, 0, min([count(parts) - 1, most_lead_ins]))

before_other_speaker(words) := concat(": ", array.slice(parts, 0, first + 1)) if {
	parts := clauses(words)
	first := min({i |
		some i, part in lead_ins(parts)
		sentence := last_sentence(part)
		some speaker in other_speakers
		contains(sentence, speaker)
	})
} else := words

# A server that has failed may pass a tool's words on with no colon, as in "tool call failed - insufficient balance".
before_next_sentence(words) := concat(". ", array.slice(parts, 0, first + 1)) if {
	parts := split(strings.replace_n({" - ": ". ", " – ": ". ", " — ": ". ", " <": ". ", "; ": ". ", " (": ". ", " [": ". "}, words), ". ")
	first := min({i |
		some i, part in lead_ins(parts)
		some speaker in other_speakers
		contains(concat("", [" ", part]), speaker)
	})
} else := words

# A server that has failed can quote anything after a colon, so only a plain lead-in is read past.
before_free_text(words) := concat(": ", array.slice(parts, 0, first + 1)) if {
	not strings.any_prefix_match(words, tables.account_openings)
	parts := clauses(words)
	first := min({i | some i, part in lead_ins(parts); not is_plain(last_sentence(part))})
} else := words

separators := {mark: " " | some mark in split(`#:;,.-_=()[]/'"`, "")}

is_plain(lead_in) if {
	every word in split(strings.replace_n(separators, lead_in), " ") {
		is_plain_word(word)
	}
}

is_plain_word(word) if {
	word == ""
} else if {
	word in plain_words
} else if {
	strings.any_suffix_match(word, ["error", "exception", "错误", "失败"])
}

# Relayed errors

without_relay(status, words) := concat(" ", [lead_in, flattened(envelope)]) if {
	at := indexof(words, "{")
	at >= 0
	lead_in := substring(words, 0, at)
	may_relay(status, lead_in)
	envelope := substring(words, at, -1)
	strings.any_prefix_match(trim_left(envelope, `{ \n"'`), ["error", "type", "code", "message", "detail", "status", "object", "id", "request"])
} else := words

# Drops the punctuation of JSON, or of Python's way to print it. Quotations inside its strings stay.
flattened(envelope) := strings.replace_n(json_marks, unescaped) if {
	startswith(trim_left(envelope, `{ n`), `\`) # JSON inside a JSON string
	unescaped := strings.replace_n({`\"`: `"`, `\n`: " ", `\\`: `\`}, envelope)
} else := strings.replace_n(json_marks, strings.replace_n(python_marks, envelope))

json_marks := {`\"`: `"`, `":`: " ", `"`: " ", "{": " ", "}": " "}

python_marks := {"{'": " ", "': '": " ", "': {'": " ", "', '": " ", ", '": " ", "'}": " "}

may_relay(status, lead_in) if {
	tables.statuses[status]
} else if {
	strings.any_prefix_match(lead_in, tables.relay_openings)
} else if {
	is_plain(lead_in)
}

# Quotation marks

# Google puts the names of its own limits in quotes.
spelled_quotes := {
	"“": ` "`, "”": `" `, "「": ` "`, "」": `" `, "‘": " '",
	"='": "= '", `="`: `= "`, "={": "= {", ":'": ": '", `:"`: `: "`, ":{": ": {", "('": "( '", `("`: `( "`, "['": "[ '", `["`: `[ "`, "[{": "[ {",
	"metric '": "metric ", "limit '": "limit ",
}

opening_marks := ["'", `"`, "`", "{"]

closing_marks := {"'": ["'", "’"], `"`: [`"`], "`": ["`"], "{": ["}"]}

without_punctuation(token) := trim_right(token, ".,;:!?)]。，")

# A quoted name, such as a model's, has no spaces, so its end is certain.
without_names(words) := [unless_name(token) | some token in split(strings.replace_n(spelled_quotes, words), " ")]

unless_name(token) := concat("", ["_", trim_prefix(token, name)]) if {
	strings.any_prefix_match(token, ["'", `"`, "`"])
	name := without_punctuation(token)
	count(name) > 1
	endswith(name, substring(token, 0, 1))
} else := token

# Quoted text can hold quotation marks itself, so all from the first to the last is left out.
unquoted(status, words) := without_quotation(status, without_names(words)) if {
	count([mark | some mark in ["'", `"`, "`", "{", "“", "「", "‘"]; contains(words, mark)]) > 0
} else := words

without_quotation(status, tokens) := concat(" ", array.concat(before, array.slice(tokens, last + 1, count(tokens)))) if {
	first := min({i | some i, token in tokens; strings.any_prefix_match(token, opening_marks)})
	before := array.slice(tokens, 0, first)
	not quotes_its_cause(status, before)
	last := quotation_end(tokens, first)
} else := concat(" ", tokens)

# As in a 429 that says: Error: "Insufficient balance".
quotes_its_cause(status, before) if {
	tables.statuses[status]
	is_plain(concat(" ", before))
}

# A quotation that was cut short runs to the end.
quotation_end(tokens, first) := last if {
	marks := closing_marks[substring(tokens[first], 0, 1)]
	last := max({i | some i, token in tokens; i > first; strings.any_suffix_match(without_punctuation(token), marks)})
} else := count(tokens)
