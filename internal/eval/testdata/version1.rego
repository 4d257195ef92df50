# The source of version1.plan, for the record. Never compile it again: the plan shows
# that later releases still open what version 1 wrote.
package frozen

is_even(n) if n % 2 == 0

grade := "none" if input.list == []

grade := "long" if count(input.list) > 2 else := "short"

default flag := false

flag if not input.absent

groups[key].members contains n if {
	some n in input.list
	key := data.names[n]
}

squares := {n: square | some n in input.list; is_even(n); square := n * n}

parts.first := input.list[0]

result := [grade, flag, groups, squares, parts, data.extra, other, {a, 1.5}, {input.name: null}, {"a": a}, every_positive] if {
	[a, _, _] := input.list
	other := grade with input.list as [1]
	data.frozen.parts[input.name] != 7
	walk(input.list)
}

every_positive if every n in input.list { n > 0 }
