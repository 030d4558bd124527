package config_test

import (
	"testing"
	"testing/fstest"

	"github.com/sluice-engine/sluice/engine/config"
)

func TestStagesAndBranches(t *testing.T) {
	all := parse(t, nil, `name: c
devices:
  - {name: inbound, type: listen, queue: a}
  - {name: parts, type: parts}
  - {name: first, type: queue, mode: synchronous}
  - {name: some, type: branch, match: first, otherwise: continue, retry: {}, routes: [{when: .a, to: x/a}, {when: .b, to: x/b}]}
  - {name: second, type: queue}
  - {name: wait, type: wait}
  - {name: rest, type: branch, routes: [{to: c/third}, {when: .a, to: x/a}, {when: .b, to: x/a}]}
  - {name: third, type: queue}
`).Devices
	some, rest := all[3], all[6]
	if some.Retry == nil || some.Branch.Describe() != "to x/a or x/b" {
		t.Errorf("got %+v, described as %q", some, some.Branch.Describe())
	}
	if b := rest.Branch; b.Match != config.MatchAll || b.Otherwise != config.OtherwiseErrored ||
		rest.Timeout != config.DefaultTimeout || b.Describe() != "to c/third, x/a" {
		t.Errorf("got %+v with %+v, described as %q", rest, b, b.Describe())
	}
}

func TestLoadChecksTargets(t *testing.T) {
	text := func(s string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(s)} }
	branching := func(name, to string) *fstest.MapFile {
		return text("name: " + name + "\ndevices:\n  - {name: store, type: queue}\n  - {name: b, type: branch, routes: [{to: " + to + "}]}\n")
	}
	const at = "a.yaml:4:39: routes[0].to: "
	for name, c := range map[string]struct {
		to       string
		other    *fstest.MapFile
		loaded   string
		findings []string
	}{
		"a cycle":         {"billing/store", branching("billing", "a/store"), "a.yaml b.yaml", nil},
		"itself":          {"a/store", named("billing"), "a.yaml b.yaml", nil},
		"no such queue":   {"billing/stor", named("billing"), "b.yaml", []string{at + `the channel "billing" has no queue "stor"; did you mean "store"?`}},
		"not a queue":     {"a/b", named("billing"), "b.yaml", []string{at + `the channel "a" has no queue "b"; the only one is store`}},
		"a near channel":  {"biling/store", named("billing"), "b.yaml", []string{at + `there is no channel "biling"; a target's file must be loaded too, or else did you mean "billing"?`}},
		"no such channel": {"returns/store", named("billing"), "b.yaml", []string{at + `there is no channel "returns"; a target's file must be loaded too`}},
		"synchronous": {"billing/store", text("name: billing\ndevices: [{name: store, type: queue, mode: synchronous}]"),
			"b.yaml", []string{at + `"billing/store" is synchronous`}},
		"a faulty target":   {"billing/store", text("name: billing\ndevices: [{name: store, type: qeue}]"), "a.yaml", []string{"b.yaml:2:"}},
		"a nameless target": {"billing/store", text("name: 'billing"), "a.yaml", []string{"b.yaml:1:"}},
		"an unread target":  {"billing/store", link("nowhere"), "a.yaml", []string{"b.yaml:1:1: cannot be read"}},
		"an error in each":  {"returns/store", text("name: billing"), "", []string{at + "there is no channel", "b.yaml:1:"}},
	} {
		t.Run(name, func(t *testing.T) {
			files := fstest.MapFS{"a.yaml": branching("a", c.to), "b.yaml": c.other}
			channels, findings := config.Loader{}.LoadFS(files)
			checkLoad(t, channels, findings, c.loaded, c.findings...)

			enter(t, files)
			channels, findings = config.Loader{}.Load("a.yaml", "b.yaml")
			checkLoad(t, channels, findings, c.loaded, c.findings...)
		})
	}
}
