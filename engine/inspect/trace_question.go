package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/record"
)

// A question says which messages of a trace were asked for. The zero value asks for the whole trace.
type question struct {
	// focus are the messages that were named or found.
	focus []int64
	// values are the values of fields that a search found.
	values []string
	// partPrefixes are the starts of the source ids of all parts of the arrivals that were found by their source id.
	partPrefixes []string
	// matches says what the search found, such as "order is A-1".
	matches []string
}

// A handover stands for the messages that one message has handed over to one queue.
type handover struct {
	parent int64
	queue  record.QueueID
}

// addHit adds a message that a search for term has found.
func (q *question) addHit(p policy, hit record.Hit, term string) {
	var match string
	switch hit.Matched {
	case record.MatchedField:
		value := hit.Fields[hit.Field]
		if !q.isSearchedValue(value) {
			q.values = append(q.values, value)
		}
		match = hit.Field + " is " + value
	case record.MatchedSourceID:
		sourceID, isFirstPart := strings.CutSuffix(hit.SourceID, "#0")
		if isFirstPart && !sameValue(hit.SourceID, term) {
			q.partPrefixes = append(q.partPrefixes, sourceID+"#")
		} else {
			sourceID = hit.SourceID
		}
		match = "the source id is " + sourceID
	default:
		return
	}
	q.focus = append(q.focus, hit.ID)
	if !slices.Contains(q.matches, match) {
		p.shows(hit.ID)
		q.matches = append(q.matches, match)
	}
}

// sameValue compares two values without their letter case and spacing.
func sameValue(a, b string) bool {
	return slices.EqualFunc(strings.Fields(a), strings.Fields(b), strings.EqualFold)
}

func (q *question) isSearchedValue(value string) bool {
	return slices.ContainsFunc(q.values, func(searched string) bool { return sameValue(searched, value) })
}

// asksFor reports whether the message itself was asked for.
func (q *question) asksFor(m record.Summary) bool {
	return slices.Contains(q.focus, m.ID) ||
		slices.ContainsFunc(slices.Collect(maps.Values(m.Fields)), q.isSearchedValue) ||
		slices.ContainsFunc(q.partPrefixes, func(prefix string) bool { return strings.HasPrefix(m.SourceID, prefix) })
}

// messages returns the part of a trace that decides the answer: the messages that were asked for, and those that
// continue them. That is the whole trace if none of its messages was asked for.
func (q *question) messages(tree traceTree) traceTree {
	deciding := traceTree{}
	// matchingParts has the hand-overs of which at least one message was asked for.
	matchingParts := map[handover]bool{}
	for id, m := range tree {
		if !q.asksFor(m) {
			continue
		}
		deciding[id] = m
		if !m.IsCopy() {
			matchingParts[handover{m.Parent, m.QueueID}] = true
		}
	}
	if len(deciding) == 0 {
		return tree
	}
	for _, id := range tree.parentsFirst() {
		m := tree[id]
		parent, continues := deciding[m.Parent]
		if m.IsCopy() {
			continues = continues && m.IsFixOf(parent)
		} else if matchingParts[handover{m.Parent, m.QueueID}] && q.hasOtherValue(parent, m) {
			continues = false
		}
		if continues {
			deciding[id] = m
		}
	}
	return deciding
}

// parentsFirst returns the ids of the messages, each after that of its parent.
func (tree traceTree) parentsFirst() []int64 {
	depths := map[int64]int{}
	for id := range tree {
		depths[id] = len(tree.ancestry(id))
	}
	return slices.SortedFunc(maps.Keys(tree), func(a, b int64) int { return cmp.Compare(depths[a], depths[b]) })
}

// changedField returns the name of a field in which from has the searched value and to does not, or "".
func (q *question) changedField(from, to record.Summary) string {
	for _, name := range slices.Sorted(maps.Keys(from.Fields)) {
		if q.isSearchedValue(from.Fields[name]) && !q.isSearchedValue(to.Fields[name]) {
			return name
		}
	}
	return ""
}

// hasOtherValue reports whether a part has another value in a field in which its whole has the searched one.
func (q *question) hasOtherValue(whole, part record.Summary) bool {
	return part.Fields[q.changedField(whole, part)] != ""
}

// A changedValue is a fix that does not have the searched value, unlike the message that it has replaced.
type changedValue struct {
	original, fix record.Summary
	field         string
}

// changedValue returns the last fix among a message and its ancestors, if the searched value was lost to a fix.
func (q *question) changedValue(tree traceTree, id int64) (change *changedValue) {
	for _, id := range tree.ancestry(id) {
		m := tree[id]
		parent := tree[m.Parent]
		switch {
		case !m.IsFixOf(parent):
		case q.asksFor(m):
			change = nil
		case change != nil:
			change.fix = m
		case q.changedField(parent, m) != "":
			change = &changedValue{original: parent, fix: m, field: q.changedField(parent, m)}
		}
	}
	return change
}

// text is the rest of a sentence whose subject is the original.
func (c changedValue) text() string {
	if c.fix.Fields[c.field] == "" {
		return "was replaced by a fix with no " + c.field
	}
	return fmt.Sprintf("was replaced by a fix with %s %s", c.field, c.fix.Fields[c.field])
}

// otherCopies returns the copies of the deciding messages that do not decide the answer themselves, the oldest first.
func otherCopies(tree, deciding traceTree) (copies []record.Summary) {
	for id, m := range tree {
		if m.IsCopy() && deciding[id].ID == 0 && deciding[m.Parent].ID != 0 {
			copies = append(copies, m)
		}
	}
	slices.SortFunc(copies, func(a, b record.Summary) int { return cmp.Compare(a.ID, b.ID) })
	return copies
}
