package inspect

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/sluice-engine/sluice/engine/archive"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/search"
)

// A policy decides what a role may see. All redaction by role is in this file.
//
// It denies by default, in two ways. A role that it does not know, such as the
// zero value, is treated as a viewer. And what a viewer gets is built from a
// list of allowed fields, so a new field stays hidden until it is added here.
//
//   - A viewer sees keys, declared fields and states. Bodies, metadata, reasons,
//     logs and exchanges are content, since any of them may quote a body.
//   - An operator sees content too, except for the restricted versions of a message.
//   - An administrator sees everything.
//
// Whatever it lets through of a message, even only the key, it notes for the audit log.
type policy struct {
	role  account.Role
	notes *audit.Notes
}

// noMessage is the id for a text that is not known to be about one message.
const noMessage = 0

// shows notes that the caller gets part of the messages.
func (p policy) shows(ids ...int64) { p.notes.Add(account.Seen, ids...) }

// quotes notes that the caller gets a text that may quote a message.
func (p policy) quotes(message int64) {
	if message == noMessage {
		p.notes.Quoted()
	}
	p.shows(message)
}

func (p policy) seesContent() bool { return p.role == account.Operator || p.seesRestricted() }

func (p policy) seesRestricted() bool { return p.role == account.Administrator }

// requireContent refuses an operation that would show or search content.
func (p policy) requireContent(operation string) error {
	if p.seesContent() {
		return nil
	}
	return errs.New(errs.ErrForbidden, "%s needs the role operator", operation)
}

// requireVersion refuses an operation on a version of a message, if that version is restricted.
func (p policy) requireVersion(id int64, restricted bool) error {
	if !restricted || p.seesRestricted() {
		p.shows(id)
		return nil
	}
	return errs.New(errs.ErrForbidden,
		"this version of message %d is restricted, because it may hold a secret; it needs the role administrator", id)
}

// filter keeps a search of bodies away from restricted messages.
func (p policy) filter(f record.Filter) record.Filter {
	f.SkipsRestricted = len(f.Contains) > 0 && !p.seesRestricted()
	if len(f.Contains) > 0 || f.Reason != "" || f.Cause != "" {
		p.notes.Searched(f)
	}
	return f
}

// content returns a text that may quote a message, or nothing. The caller notes the message if it shows the text.
func (p policy) content(text string) string {
	if p.seesContent() {
		return text
	}
	return ""
}

// cause returns the cause of a message's failure, or a note that says who may see it. message may be [noMessage].
func (p policy) cause(message int64, text string) string {
	if p.seesContent() {
		p.quotes(message)
	}
	return p.systemCause(text)
}

// systemCause is [policy.cause] for a failure that is not about a stored message.
func (p policy) systemCause(text string) string {
	if p.seesContent() {
		return text
	}
	return "the cause is shown to operators"
}

// webAddress matches an HTTP URL and all text after it. Its groups are the scheme and the host.
var webAddress = regexp.MustCompile(`(?is)(https?://)(?:[^/?#\s]*@)?([^/?#\s]*).*`)

// description returns what a device is set to do. A viewer sees only the host of a URL, since the rest may be a credential.
func (p policy) description(text string) string {
	if p.seesContent() {
		return text
	}
	return webAddress.ReplaceAllString(text, "$1$2")
}

// health notes the messages whose failures a channel's health quotes, and returns its argument.
func (p policy) health(h Health) Health {
	for _, c := range h.Causes {
		if c.Fault != nil && c.Fault.Streak != nil && p.seesContent() {
			p.quotes(c.Fault.Streak.Message)
		}
	}
	return h
}

// key returns a message's key, which every role may see.
func (p policy) key(m *record.Summary) string {
	p.shows(m.ID)
	return m.Key
}

// stoppedKeys notes the errors whose keys are listed, and returns its argument.
func (p policy) stoppedKeys(all []record.StoppedKey) []record.StoppedKey {
	for _, k := range all {
		p.shows(k.HeldBy)
	}
	return all
}

// errorGroups notes the messages whose reasons the groups quote.
func (p policy) errorGroups(all []ErrorGroup) {
	for _, g := range all {
		if g.Reason != "" {
			p.shows(g.Sample)
		}
	}
}

// references returns only what is needed to link to the messages, which is no part of them.
func references(all []record.Summary) (links []record.Summary) {
	for _, m := range all {
		links = append(links, record.Summary{
			ID: m.ID, QueueID: m.QueueID, Channel: m.Channel, Queue: m.Queue, Parent: m.Parent, Sender: m.Sender,
			State: m.State, ReceivedAt: m.ReceivedAt, MovedTo: m.MovedTo, Replaced: m.Replaced,
		})
	}
	return links
}

func (p policy) summary(m record.Summary) record.Summary {
	p.shows(m.ID)
	if p.seesContent() {
		return m
	}
	return record.Summary{
		ID: m.ID, QueueID: m.QueueID, Channel: m.Channel, Queue: m.Queue, TraceID: m.TraceID, Parent: m.Parent,
		Key: m.Key, Sender: m.Sender, SourceID: m.SourceID, Fields: m.Fields, Size: m.Size, ReceivedAt: m.ReceivedAt,
		State: m.State, Device: m.Device, ResumePoint: m.ResumePoint, Attempts: m.Attempts, TriedAt: m.TriedAt, DueAt: m.DueAt,
		Cancels: m.Cancels, Doubt: m.Doubt, HoldsKey: m.HoldsKey, Erased: m.Erased,
		Restricted: m.Restricted, FinalRestricted: m.FinalRestricted,
		FixPosition: m.FixPosition, Replaced: m.Replaced, ReplacedBy: m.ReplacedBy, MovedTo: m.MovedTo, CopiedByJob: m.CopiedByJob,
	}
}

// summaries redacts in place, and returns its argument.
func (p policy) summaries(all []record.Summary) []record.Summary {
	for i := range all {
		all[i] = p.summary(all[i])
	}
	return all
}

func (p policy) step(s record.Step) record.Step {
	switch {
	case p.seesRestricted():
		return s
	case p.seesContent():
		return s.WithoutRestrictedText()
	}
	return record.Step{
		Kind: s.Kind, Attempt: s.Attempt, Device: s.Device, Outcome: s.Outcome, At: s.At, Took: s.Took, Until: s.Until,
		Node: s.Node, Version: s.Version, Next: s.Next, Parts: s.Parts, Rewrote: s.Rewrote, GaveUp: s.GaveUp, Doubtful: s.Doubtful,
		By: s.By, To: s.To, Continues: s.Continues, Restricted: s.Restricted, Erased: s.Erased, Repeats: s.Repeats, Since: s.Since,
	}
}

// message returns a stored message with its history and metadata.
func (p policy) message(d search.Detail) *Message {
	m := &Message{
		Summary:       p.summary(d.Summary),
		Withheld:      d.Restricted && !p.seesRestricted(),
		FinalWithheld: d.FinalRestricted && !p.seesRestricted(),
	}
	for _, step := range record.Steps(d.History) {
		if d.Unreviewed && step.Device != "" {
			step.Restricted = true // it has not been checked for secrets yet
		}
		m.History = append(m.History, p.step(step))
	}
	if p.seesContent() && !m.Withheld {
		m.Meta = record.DecodeMeta(d.Meta)
	}
	if p.seesContent() && !m.FinalWithheld {
		m.FinalMeta = record.DecodeMeta(cmp.Or(d.FinalMeta, d.Meta))
	}
	return m
}

// poll hides the cursor and the texts, which may quote the partner's data.
func (p policy) poll(s PollStatus) PollStatus {
	if p.seesContent() {
		return s
	}
	shown := PollStatus{
		Node: s.Node, LastPoll: s.LastPoll, Found: s.Found, NextPoll: s.NextPoll, Requested: s.Requested,
		LastErrorAt: s.LastErrorAt, FailingSince: s.FailingSince,
	}
	if s.Waiting != "" {
		shown.Waiting = p.systemCause(s.Waiting)
	}
	if s.LastError != "" {
		shown.LastError = p.systemCause(s.LastError)
	}
	return shown
}

// splits redacts in place, and returns its argument. A file's name is metadata.
func (p policy) splits(all []record.SplitProgress) []record.SplitProgress {
	for i := range all {
		if !p.seesContent() || (all[i].Restricted && !p.seesRestricted()) {
			all[i].FileName = ""
		}
		if all[i].FileName != "" {
			p.quotes(all[i].Message)
		}
	}
	return all
}

// exported leaves the content of a restricted message out of an export, and marks its line.
func (p policy) exported(r *archive.Record) {
	if r.Restricted && !p.seesRestricted() {
		r.Withheld = !r.Erased
		r.Body = nil
		r.Meta = nil
	}
}

func (p policy) job(j record.Job) record.Job {
	searchedRestricted := len(j.Filter.Contains) > 0 && !j.Filter.SkipsRestricted
	if searchedRestricted && !p.seesRestricted() {
		j.Filter.Contains = []byte("(shown to administrators)")
	}
	if j.Tried != nil {
		j.Tried = new(p.summary(*j.Tried))
	}
	if p.seesContent() {
		return j
	}
	j.JobRequest = record.JobRequest{
		Action: j.Action, FromTop: j.FromTop, Next: j.Next, Erases: j.Erases, Waiting: j.Waiting, To: j.To, ToID: j.ToID,
		IDs: j.IDs, Filter: filterWithoutContent(j.Filter),
		AsOf: j.AsOf, Limit: j.Limit, PerSecond: j.PerSecond, Expected: j.Expected, By: j.By,
	}
	return j
}

func filterWithoutContent(f record.Filter) record.Filter {
	const withheld = "(shown to operators)"
	shown := record.Filter{
		State: f.State, Since: f.Since, Until: f.Until, Key: f.Key, Device: f.Device, Fields: f.Fields, Split: f.Split,
		SkipsRestricted: f.SkipsRestricted,
	}
	if f.Reason != "" {
		shown.Reason = withheld
	}
	if f.Cause != "" {
		shown.Cause = withheld
	}
	if f.Contains != nil {
		shown.Contains = []byte(withheld)
	}
	return shown
}

// eventFilter keeps a search of the event log away from what the role may not see.
func (p policy) eventFilter(f telemetry.EventFilter) telemetry.EventFilter {
	f.SkipsAttributes = !p.seesContent()
	f.SkipsRestricted = !p.seesRestricted()
	return f
}

// plainAttributes are the attributes of events that cannot have content.
var plainAttributes = []string{
	"action", "added", "alert_id", "at", "attempts", "build", "by", "changed", "done", "dropped", "ending", "job",
	"message_id", "queue", "removed", "repeats", "skipped", "trace_id", "unchanged", "varied", "version", "was",
}

// events redacts in place, and returns its argument.
func (p policy) events(all []telemetry.Event) []telemetry.Event {
	for _, event := range all {
		if !p.seesContent() {
			maps.DeleteFunc(event.Attributes, func(name, _ string) bool { return !slices.Contains(plainAttributes, name) })
		}
		if event.Attributes["reason"] != "" {
			p.quotes(cursor.ParseID(event.Attributes["message_id"]))
		}
	}
	return all
}
