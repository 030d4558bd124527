package layout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// claims reads names such as "b<a", which is b, renamed from a.
func claims(names string) (all []Claim) {
	for word := range strings.FieldsSeq(names) {
		name, old, _ := strings.Cut(word, "<")
		all = append(all, Claim{Name: name, RenamedFrom: old})
	}
	return all
}

// outline reads a file's devices. A name that begins with q is a queue's.
func outline(names string) Outline {
	file := Outline{Devices: claims(names)}
	for _, d := range file.Devices {
		var role Role
		if strings.HasPrefix(d.Name, "q") {
			role = Queue
		}
		file.Roles = append(file.Roles, role)
	}
	return file
}

func load(c Channel, names string) Channel {
	c, order := c.WithDevices(outline(names), func(string) bool { return true })
	return c.Adopt(order, nil, "file", "node")
}

func TestAnIdentityKeepsItsIDThroughRenames(t *testing.T) {
	for what, c := range map[string]struct{ files, ids string }{
		"a rename":                          {"a, b<a", "a"},
		"renamed_from is deleted":           {"a, b<a, b", "a"},
		"a second rename":                   {"a, b<a, c<b, c", "a"},
		"renaming back":                     {"a, b<a, a<b, a", "a"},
		"a node with the first file":        {"a, b<a, c<b, a", "a"},
		"a node with the second file":       {"a, b<a, c<b, b<a, c", "a"},
		"the first load has the rename":     {"b<a", "a"},
		"the old name is used again":        {"a, b<a, b a", "a a~2"},
		"an old rename takes no new device": {"a, b<a, b a, b<a", "a"},
		"a rename onto a removed device":    {"a b, b<a", "a"},
		"a rename that comes too late":      {"a, b, b<a", "b"},
		"a removed device is put back":      {"a b, a, a b", "a b"},
		"a swap in three steps":             {"a b, t<a b, t a<b, b<t a", "a b"},
	} {
		var channel Channel
		for file := range strings.SplitSeq(c.files, ",") {
			channel = load(channel, file)
		}
		if got := strings.Join(channel.Order.before(len(channel.Order)), " "); got != c.ids {
			t.Errorf("%s: the IDs are %q, want %q", what, got, c.ids)
		}
		names := map[string]bool{}
		for _, d := range channel.Devices {
			if names[d.Name] {
				t.Errorf("%s: two devices are named %s", what, d.Name)
			}
			names[d.Name] = true
		}
	}
}

func TestEffects(t *testing.T) {
	for _, c := range []struct{ files, queue, want string }{
		{"q a b, q a b<b0", "q", ""},
		{"q a b, q a c<b", "q", ""},
		{"q a b, q b a", "q", "a skips [b] repeats []; b skips [] repeats [a]"},
		{"q a b, q a n b", "q", "$ skips [n] repeats []; b skips [n] repeats []"},
		{"q a b, q a", "q", "b gone"},
		{"q, n q", "q", " skips [n] repeats []; $ skips [n] repeats []"},
		{"a q, q a", "q", " skips [] repeats [a] crosses"},
		{"q q2 a, q a q2", "q2", " skips [a] repeats [] crosses; a gone"},
		{"q q2 a, q n q2 a", "q2", ""},
		{"q a q2, q a n q2", "q", "$ skips [n] repeats []; q2 skips [n] repeats []"},
		{"q a b c, q c a", "q", "a skips [c] repeats []; b gone; b skips [c] repeats []; c skips [] repeats [a]"},
		{"q a b, q a, q n a", "q", "$ skips [n] repeats []; a skips [n] repeats []; b skips [n] repeats []"},
		{"q a b, q n a, q n a z", "q", "$ skips [z] repeats []"},
		{"q a q2 b, q q2 b, q q2 b a", "q2", " skips [] repeats [a]; $ skips [a] repeats []; b skips [] repeats [a]"},
		{"q a b, q b, q b a", "q", "$ skips [a] repeats []; a skips [b] repeats []; b skips [] repeats [a]"},
		{"q a b, q a, q a b", "q", "$ skips [b] repeats []"},
		{"q a b, q a, q b a", "q", "a skips [b] repeats []; $ skips [b] repeats []; b skips [] repeats [a]"},
	} {
		var before, after Channel
		for file := range strings.SplitSeq(c.files, ",") {
			before, after = after, load(after, file)
		}
		var got []string
		for _, e := range after.Effects(before.Order, after.Order, c.queue) {
			text := fmt.Sprintf("%s skips %v repeats %v", e.Point, e.Skips, e.Repeats)
			if e.Removed {
				text = e.Point + " gone"
			} else if e.Crosses {
				text += " crosses"
			}
			got = append(got, text)
		}
		want := strings.FieldsFunc(strings.ReplaceAll(c.want, "; ", ";"), func(r rune) bool { return r == ';' })
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: the effects are %q, want %q", c.files, got, want)
		}
	}
}

func TestContinuation(t *testing.T) {
	for files, want := range map[string]string{
		"q a x b, q a b":          "{b b []} true",
		"q a x b c, q a b c, q c": "{ c []} true",
		"q a x, q a":              "{$  []} true",
		"q a x q2, q a q2 x":      "{$  []} true",
		"q a x b, q a n b":        "{n n []} true",
		"q a x b, q b a":          "{$  [b]} true",
		"a x q b, a q b":          "{ b []} true",
		"x a q, a q":              "{a a []} true",
		"q a x q2, q q2 a":        "{  []} false",
		"q x, q, q x":             "{  []} false",
		"q a":                     "{  []} false",
	} {
		var c Channel
		for file := range strings.SplitSeq(files, ",") {
			c = load(c, file)
		}
		if got := fmt.Sprint(c.Continuation(c.Order, "q", "x")); got != want {
			t.Errorf("%s: the continuation is %q, want %q", files, got, want)
		}
	}
}
