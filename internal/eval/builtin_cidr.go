package eval

import (
	"net/netip"
	"sort"
	"strconv"
	"strings"
)

var cidrBuiltins = []builtin{
	{"net.cidr_is_valid", "x", 0, func(_ *machine, a []Value) Value { return Bool(parseCIDR(a[0]).IsValid()) }},
	{"net.cidr_contains", "ss", 0, func(m *machine, a []Value) Value { return m.cidrContains(a[0], a[1]) }},
	{"net.cidr_contains_matches", "xx", 0, cidrMatches},
	{"net.cidr_intersects", "ss", 0, func(m *machine, a []Value) Value {
		x, y := parseCIDR(a[0]), parseCIDR(a[1])
		if !x.IsValid() || !y.IsValid() {
			return m.fail(notCIDR)
		}
		return Bool(x.Overlaps(y))
	}},
	{"net.cidr_expand", "s", shares, cidrExpand},
	{"net.cidr_merge", "l", 0, cidrMerge},
}

const (
	notCIDR = "not a valid CIDR"
	// addressSteps is the cost of parsing or printing an address.
	addressSteps = 8
)

// parseAddress, like package net, takes no zones.
func parseAddress(text string) netip.Addr {
	if strings.Contains(text, "%") {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(text) // invalid on an error
	return address
}

// parseCIDR, like package net, treats an IPv4-mapped network as IPv4.
func parseCIDR(v Value) netip.Prefix {
	text, _ := v.Text()
	text, length, _ := strings.Cut(text, "/")
	bits, err := strconv.ParseUint(length, 10, 8)
	if err != nil {
		return netip.Prefix{}
	}
	network := netip.PrefixFrom(parseAddress(text), int(bits)).Masked()
	if network.Addr().Is4In6() {
		return netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network
}

func (m *machine) cidrContains(outer, inner Value) Value {
	m.spend(2 * addressSteps)
	network, part := parseCIDR(outer), parseCIDR(inner)
	text, _ := inner.Text()
	if address := parseAddress(text).Unmap(); address.IsValid() {
		part = netip.PrefixFrom(address, address.BitLen())
	}
	if !network.IsValid() || !part.IsValid() {
		return m.fail(notCIDR)
	}
	return Bool(network.Bits() <= part.Bits() && network.Contains(part.Addr()))
}

// cidrOperands lists the strings in v, each with the key that identifies it in a
// match. An element that is an array stands for its first item.
func cidrOperands(v Value) (keys, texts []Value, ok bool) {
	if v.kind == KindString {
		return []Value{v}, []Value{v}, true
	}
	ok = true
	eachChild(v, func(key, child Value) {
		ok = ok && (child.kind == KindString || child.kind == KindArray && child.Len() > 0)
		if child.kind == KindArray {
			child = child.at(Int(0))
		}
		keys, texts = append(keys, key), append(texts, child)
	})
	return keys, texts, ok
}

func cidrMatches(m *machine, a []Value) Value {
	outerKeys, outers, outersValid := cidrOperands(a[0])
	innerKeys, inners, innersValid := cidrOperands(a[1])
	if !outersValid || len(outers) > 0 && !innersValid {
		return m.fail("an element must be a string or a non-empty array")
	}
	matches := m.empty(KindSet)
	for i, outer := range outers {
		for j, inner := range inners {
			contained := m.cidrContains(outer, inner)
			if !contained.Defined() {
				return contained
			}
			if !contained.isFalse() {
				m.append(matches, Array(outerKeys[i], innerKeys[j]))
			}
		}
	}
	return matches
}

func cidrExpand(m *machine, a []Value) Value {
	network := parseCIDR(a[0])
	if !network.IsValid() {
		return m.fail(notCIDR)
	}
	addresses := m.empty(KindSet)
	for address := network.Addr(); network.Contains(address); address = address.Next() {
		text := address.String()
		m.spend(addressSteps)
		m.allocate(len(text))
		m.append(addresses, String(text))
	}
	return addresses
}

func cidrMerge(m *machine, a []Value) Value {
	var networks []netip.Prefix
	for _, item := range a[0].Items() {
		m.spend(2 * addressSteps)
		network := parseCIDR(item)
		text, _ := item.Text()
		if address := parseAddress(text).Unmap(); address.Is4() {
			network = classfulNetwork(address)
		}
		if !network.IsValid() {
			return m.fail(notCIDR)
		}
		networks = append(networks, network)
	}
	sort.Sort(byNetwork(networks))
	var merged []netip.Prefix
	for _, network := range networks {
		merged = appendMerged(merged, network)
	}
	return Set(arrayOf(merged, func(p netip.Prefix) Value { return String(p.String()) }).Items()...)
}

type byNetwork []netip.Prefix

func (s byNetwork) Len() int           { return len(s) }
func (s byNetwork) Less(i, j int) bool { return s[i].Compare(s[j]) < 0 }
func (s byNetwork) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }

// classfulNetwork is the class A, B or C network of a bare IPv4 address.
func classfulNetwork(address netip.Addr) netip.Prefix {
	bits := 24
	if first := address.As4()[0]; first < 0x80 {
		bits = 8
	} else if first < 0xC0 {
		bits = 16
	}
	return netip.PrefixFrom(address, bits)
}

// appendMerged adds the next network in order, joining halves into their whole.
func appendMerged(merged []netip.Prefix, network netip.Prefix) []netip.Prefix {
	for len(merged) > 0 {
		last := merged[len(merged)-1]
		if last.Overlaps(network) && last.Bits() <= network.Bits() {
			merged[len(merged)-1] = last.Masked() // a lone address keeps its host part, as in OPA
			return merged
		}
		whole := netip.PrefixFrom(network.Addr(), network.Bits()-1).Masked()
		if last.Bits() != network.Bits() || !whole.Contains(last.Addr()) {
			break
		}
		merged, network = merged[:len(merged)-1], whole
	}
	return append(merged, network)
}
