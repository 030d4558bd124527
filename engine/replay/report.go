package replay

import (
	"cmp"
	"slices"
	"strconv"
)

// maxGroups limits each list of a report. Any further messages are counted in one last group.
const maxGroups = 100

// A Kind is a kind of difference.
type Kind string

// The kinds, the most important first. A message is counted under the first kind that it has.
const (
	// Request is a refused message for which the destination would now be sent something else.
	Request  Kind = "request"
	Outcome  Kind = "outcome"
	Route    Kind = "route"
	Sent     Kind = "sent"
	Reason   Kind = "reason"
	Body     Kind = "body"
	Metadata Kind = "metadata"
	// Label is another key, or other fields.
	Label Kind = "label"
)

func kinds() []Kind { return []Kind{Request, Outcome, Route, Sent, Reason, Body, Metadata, Label} }

// A Report is what a replay found. Its texts have their secrets masked, but may contain any character.
type Report struct {
	Channel string `json:"channel"`
	// Messages is the sum of the next three.
	Messages    int64 `json:"messages"`
	Same        int64 `json:"same"`
	Different   int64 `json:"different"`
	NotCompared int64 `json:"not_compared"`
	// Limited says that the limit left messages unread.
	Limited     bool    `json:"limited"`
	Differences []Group `json:"differences"`
	// Skipped says why messages were not compared, and Notes what was assumed of those that were.
	Skipped []Group `json:"skipped"`
	Notes   []Group `json:"notes"`
	// HeadersNotCompared names the devices that would send headers, attributes or parameters, which no history has.
	HeadersNotCompared []string `json:"headers_not_compared"`

	samples int
}

// A Group is the messages of one queue that have the same result.
type Group struct {
	Queue   string   `json:"queue"`
	Kind    Kind     `json:"kind,omitempty"`
	Summary string   `json:"summary"`
	Count   int64    `json:"count"`
	Samples []Sample `json:"samples"`
}

// A Sample is one message of a group.
type Sample struct {
	ID string `json:"id"`
	// Diff has lines that begin with "- " for what was recorded, "+ " for what would be, or neither for a heading.
	Diff []string `json:"diff,omitempty"`
}

// A difference is one thing that would change for a message.
type difference struct {
	kind    Kind
	summary string
	lines   []string
}

// A verdict is the result of replaying one message.
type verdict struct {
	// skipped is why it could not be compared.
	skipped     string
	differences []difference
	notes       []string
	// withHeaders names the devices that would send it with headers, attributes or parameters.
	withHeaders []string
}

func newReport(channel string, samples int) *Report {
	return &Report{Channel: channel, Differences: []Group{}, Skipped: []Group{}, Notes: []Group{}, HeadersNotCompared: []string{}, samples: samples}
}

func (r *Report) add(queue string, id int64, v verdict) {
	r.Messages++
	sample := Sample{ID: strconv.FormatInt(id, 10)}
	if v.skipped != "" {
		r.NotCompared++
		r.count(&r.Skipped, Group{Queue: queue, Summary: v.skipped}, sample)
		return
	}
	for _, note := range v.notes {
		r.count(&r.Notes, Group{Queue: queue, Summary: note}, sample)
	}
	for _, device := range v.withHeaders {
		if !slices.Contains(r.HeadersNotCompared, device) {
			r.HeadersNotCompared = append(r.HeadersNotCompared, device)
		}
	}
	if len(v.differences) == 0 {
		r.Same++
		return
	}
	r.Different++
	slices.SortStableFunc(v.differences, func(a, b difference) int { return rank(a.kind) - rank(b.kind) })
	for i, d := range v.differences {
		if i > 0 {
			sample.Diff = append(sample.Diff, d.summary)
		}
		sample.Diff = append(sample.Diff, d.lines...)
	}
	r.count(&r.Differences, Group{Queue: queue, Kind: v.differences[0].kind, Summary: v.differences[0].summary}, sample)
}

func rank(k Kind) int { return slices.Index(kinds(), k) }

// count adds a message to the group with the same queue and summary, and creates that group if there is room.
func (r *Report) count(groups *[]Group, group Group, sample Sample) {
	i := slices.IndexFunc(*groups, func(g Group) bool { return g.Queue == group.Queue && g.Summary == group.Summary })
	if i < 0 {
		i = min(len(*groups), maxGroups)
		if i == maxGroups {
			group = Group{Summary: "others, past the first " + strconv.Itoa(maxGroups) + " groups"}
		}
		group.Samples = []Sample{}
		if i == len(*groups) {
			*groups = append(*groups, group)
		}
	}
	g := &(*groups)[i]
	g.Count++
	if len(g.Samples) < r.samples {
		g.Samples = append(g.Samples, sample)
	}
}

// sort puts the largest groups first.
func (r *Report) sort() {
	for _, groups := range [][]Group{r.Differences, r.Skipped, r.Notes} {
		slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	}
}
