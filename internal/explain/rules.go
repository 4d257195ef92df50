package explain

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/cases"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// A trace names the rule that read a table, but the line to edit is the table's row. This file finds rows.

// sources are the files behind a job's decisions.
type sources struct {
	job *cases.Job
	// objects are those written in package llmlimit.tables, by file and line.
	objects []tableObject
	// settings and limits give the lines of the configuration's top-level keys and of its limits, by name.
	settings, limits map[string]string
	// pools gives those of its pools by name, and upstreams those of their upstreams by POOL/NAME.
	pools, upstreams map[string]string
	configured       []eval.Value // the limits
	overrides        map[overrideID]string
}

type tableObject struct {
	ast.Object
	// provider is the name in the row that holds the object, if it is a provider's.
	provider string
	// table is the name of the rule that holds it, or of the member of that row.
	table string
}

func newSources(job *cases.Job, modules map[string]*ast.Module) *sources {
	s := &sources{job: job, settings: map[string]string{}, limits: map[string]string{}, pools: map[string]string{}, upstreams: map[string]string{}}
	s.overrides = map[overrideID]string{}
	_ = job.Config.Read(s.readConfig) // it has been checked, and fails only if it is empty
	s.configured = configuredLimits(job.Loaded.Config)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		if modules[name].Package.Path.String() != "data.llmlimit.tables" {
			continue
		}
		for _, rule := range modules[name].Rules {
			provider, tables := "", map[*ast.Term]string{}
			ast.WalkTerms(rule, func(term *ast.Term) bool {
				if object, ok := term.Value.(ast.Object); ok {
					if name := member(object, "name"); name != nil && provider == "" {
						provider = textOf(name)
					}
					object.Foreach(func(key, value *ast.Term) { tables[value] = textOf(key) })
					s.objects = append(s.objects, tableObject{object, provider, cmp.Or(tables[term], rule.Head.Ref()[0].String())})
				}
				return false
			})
		}
	}
	return s
}

func member(object ast.Object, key string) *ast.Term { return object.Get(ast.StringTerm(key)) }

func textOf(term *ast.Term) string {
	if term == nil {
		return ""
	}
	if text, ok := term.Value.(ast.String); ok {
		return string(text)
	}
	return term.String()
}

// place names a line of the policy. The user's files are given from the current folder.
func (s *sources) place(file string, line int) string {
	if file != "" && !strings.HasPrefix(file, compile.BuiltinPrefix) {
		file = filepath.Join(s.job.Project.PolicyDir, file)
	}
	return cases.Position{File: file, Line: line}.String()
}

func (s *sources) ofStep(step eval.Step) string { return s.place(step.File, step.Line) }

func (s *sources) ofTerm(term *ast.Term) string {
	if term == nil || term.Location == nil {
		return ""
	}
	return s.place(term.Location.File, term.Location.Row)
}

// row finds the row in which key has the given text, and whose other named members read as those of like do.
func (s *sources) row(key, value string, like eval.Value, members ...string) string {
	for _, object := range s.objects {
		if term := member(object, key); textOf(term) == value && !slices.ContainsFunc(members, func(name string) bool {
			return !sameValue(member(object, name), like.Get(name))
		}) {
			return s.ofTerm(term)
		}
	}
	return ""
}

func sameValue(term *ast.Term, v eval.Value) bool {
	if term == nil || !v.Defined() {
		return term == nil && !v.Defined()
	}
	written, err := eval.ParseJSON(term.String())
	return err == nil && eval.Equal(written, v)
}

func (s *sources) readConfig(n document.Node) {
	n.Entries(document.AnyText, func(setting string, value document.Node) {
		s.settings[strings.ToLower(setting)] = value.Position().String()
	})
	eachNamed(n, "limits", func(name, place string, item document.Node) {
		s.limits[name] = place
		s.readOverrides(name, under(item, "overrides"))
	})
	eachNamed(n, "pools", func(pool, place string, item document.Node) {
		s.pools[pool] = place
		eachNamed(item, "upstreams", func(name, place string, _ document.Node) { s.upstreams[pool+"/"+strings.ToLower(name)] = place })
	})
}

// eachNamed gives the items of one of a mapping's lists, with the line of each one's name.
func eachNamed(n document.Node, list string, found func(name, place string, item document.Node)) {
	under(n, list).List(func(item document.Node) {
		if name := under(item, "name"); name.Given() {
			found(name.Verbatim(), name.Position().String(), item)
		}
	})
}

func under(n document.Node, key string) (found document.Node) {
	n.Entries(document.AnyText, func(name string, value document.Node) {
		if strings.EqualFold(name, key) && !value.IsNull() {
			found = value
		}
	})
	return found
}
