# Reads a refusal's marks (its status, codes and message) by codes.rego and phrases.rego.
package llmlimit.marks

import data.llmlimit.identify
import data.llmlimit.quotations
import data.llmlimit.tables
import data.llmlimit.text

# A throttle's sales pitch can offer capacity, which is not to say that there is none.
offers := {concat(" ", [kind, "capacity"]): "" | some kind in ["dedicated", "reserved", "additional", "more", "higher", "guaranteed", "extra"]}

# The arguments are all strings and numbers, so the filter remembers the result.
# `detail` is a code from elsewhere than the error's own code and type.
reason(provider, status, detail, code, type, words) := best.means if {
	row := identify.row(provider)
	names := [replace(lower(mark), "-", "_") | some mark in [detail, code, type]]
	codes := [by_code(row, name) | some name in names]
	hints := [by_stems(status, name) | some name in names; not meaning(row, name)]
	implied := implied_status(status, [found.means | some found in array.concat(codes, hints)])
	best := best_evidence(row, implied, codes, hints, readable(implied, words))
}

readable(status, words) := strings.replace_n(offers, quotations.own_words(status, substring(words, 0, quotations.longest_reading)))

# A piece of evidence says what it means, and by which mark. `llmlimit explain` reads each from a trace.
best_evidence(row, status, codes, hints, words) := found if {
	found := first_phrase("overriding phrase", tables.overriding_phrases, row, status, words)
} else := found if {
	found := first_reason(codes)
} else := found if {
	found := first_phrase("phrase", array.concat(row.phrases, tables.phrases), row, status, words)
} else := found if {
	found := first_reason(hints)
} else := found if {
	status in tables.denying_statuses
	found := first_phrase("denying phrase", tables.denying_phrases, row, status, words)
} else := {"by": "status", "mark": status, "means": means} if {
	means := row.statuses[status]
} else := {"by": "status", "mark": status, "means": means} if {
	means := tables.statuses[status]
} else := {"by": "nothing", "means": "none"}

first_reason(evidence) := [found | some found in evidence; is_string(found.means)][0]

by_code(row, code) := {"by": "code", "mark": code, "means": meaning(row, code)}

meaning(row, code) := value if {
	value := row.codes[code]
} else := tables.codes[code]

by_stems(status, code) := {"by": "stems", "mark": ["quota", "exceeded"], "means": "allowance"} if {
	status in tables.denying_statuses
	contains(code, "quota")
	contains(code, "exceeded")
} else := [{"by": "stems", "mark": stems, "means": entry.means} |
	code != ""
	letters := replace(code, "_", "")
	some entry in tables.code_stems
	some stems in entry.stems
	every stem in stems {
		contains(letters, stem)
	}
][0]

# A refusal can arrive under another status, such as a 200, with the true one in its code.
implied_status(status, meanings) := status if {
	tables.statuses[status]
} else := implied if {
	implied := [value | some value in meanings; tables.statuses[value]][0]
} else := 400 if {
	status == 200
	400 in meanings
} else := status

first_phrase(by, entries, row, status, words) := [found |
	words != ""
	kinds := trusted_kinds(status)
	some entry in entries
	some kind in kinds
	some phrase in entry[kind]
	contains(words, phrase)
	found := by_phrase(by, kind, phrase, entry.reason, objection(row, status, words, kind, phrase))
	found.objection == ""
][0]

by_phrase(by, kind, phrase, means, against) := {"by": by, "kind": kind, "mark": phrase, "means": means, "objection": against}

# Why a phrase that is in the message does not count, or "".
objection(row, status, words, kind, phrase) := "misleading" if {
	phrase in row.misleading
} else := "" if {
	counts(kind, own_words(status, words, phrase), phrase)
} else := "unspent" if {
	contains(own_words(status, words, phrase), phrase)
} else := "echo"

trusted_kinds(status) := ["sure", "loose", "spent"] if {
	status == 429
} else := ["sure", "spent"]

counts(kind, words, phrase) if {
	kind != "spent"
	contains(words, phrase)
}

counts("spent", words, phrase) if contains(spent_clauses(words), phrase)

most_clauses := 24

# The spaces let a phrase such as " rpm" match at either end of a clause.
spent_clauses(words) := concat("\n", [clause |
	some part in array.slice(split(strings.replace_n(tables.clause_ends, words), "\n"), 0, most_clauses)
	clause := concat("", [" ", part, " "])
	contains_any(clause, tables.spent_words)
	not contains_any(clause, tables.other_subjects)
])

contains_any(words, phrases) if {
	some phrase in phrases
	contains(words, phrase)
}

# The part of a message that is the server's own, and not an echo of the request.
own_words(status, words, phrase) := words if {
	not status in tables.echoing_statuses
} else := before_quotation(unwrapped(words)) if {
	strings.any_prefix_match(unwrapped(words), array.concat([phrase], tables.account_openings))
}

unwrapped(words) := trim_left(quoted, ` "'`) if {
	strings.any_prefix_match(words, tables.relay_openings)
	quoted := text.after(replace(words, "'message':", `"message":`), `"message":`)
} else := words

before_quotation(words) := substring(words, 0, min({count(words)} | quotations)) if {
	quotations := {at | some mark in tables.quotation_marks; at := indexof(words, mark); at >= 0}
}
