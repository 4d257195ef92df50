# Each override fails if the header x-break names it. ../faulty-0.1.json is this policy as release 0.1 compiled it.
package llmlimit.custom

breaks(name) if contains(input.request.headers["x-break"], name)

endless if count([1 | r := numbers.range(1, 200); some a in r; some b in r; some c in r; a + b + c < 0]) == 0

deny := "No batches." if input.request.headers["x-workload"] == "batch"

deny := "Not now." if breaks("deny")

deny := "Not ever." if breaks("deny")

deny := "Too slow." if {
	breaks("steps")
	endless
}

limits contains {"name": "extra", "rpm": 5}

limits contains {"name": "wrong", "rmp": 5} if breaks("limits")

priority := 3

priority := 4 if breaks("priority")

class := "overload"

class := "quota" if breaks("class")

retry := false

retry := true if breaks("retry")

wait_ms := -1 if breaks("wait_ms") else := 7000

status := 99 if breaks("status") else := 503
