package web

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

// An erasureView is an erasure or a dry run, with the sentences that the console, the API and the command share.
type erasureView struct{ record.Erasure }

func viewErasure(e record.Erasure) erasureView { return erasureView{e} }

func (v erasureView) isDryRun() bool { return v.ID == 0 }

// State is that of the erasure, or "dry_run".
func (v erasureView) State() string {
	if v.isDryRun() {
		return "dry_run"
	}
	return v.Erasure.State()
}

// Tone is the state whose colour the erasure takes.
func (v erasureView) Tone() record.State {
	switch v.State() {
	case "done":
		return record.Processed
	case "incomplete":
		return record.Errored
	}
	return record.Queued
}

// Summary says what the erasure has done, or would do.
func (v erasureView) Summary() string {
	total := v.Total()
	taken := formatTotal(total.Removed, v.AtLeast)
	if total.Emptied > 0 {
		taken += ", and the content of " + humanize.Count(total.Emptied, "related message")
	}
	nothingFound := len(v.Counts) == 0 && !v.AtLeast
	switch {
	case v.isDryRun() && nothingFound:
		return "No stored message has this value in " + v.Field + ". An erasure would still remove the value from keys and logs."
	case v.isDryRun():
		return "An erasure would remove " + taken + "."
	case v.State() == "running":
		return "The erasure is " + v.Activity + "."
	case v.State() == "incomplete":
		return "The erasure is incomplete. It removed " + taken + "."
	case nothingFound:
		return "The erasure is done. No stored message had the value in " + v.Field + "."
	}
	return "The erasure is done. It removed " + taken + "."
}

// Problems says what stays in the database, and what to do about it.
func (v erasureView) Problems() (problems []string) {
	if v.State() == "running" {
		return nil
	}
	var waiting, late int64
	for _, c := range v.Counts {
		if c.State.Waits() && !v.Waiting {
			waiting += c.Left
		} else {
			late += c.Left
		}
	}
	if waiting > 0 {
		text := "It left %s that had not been processed yet. Erase again after that, or include waiting messages."
		if v.isDryRun() {
			text = "It would be incomplete, and leave %s that Sluice has still to process. Let that finish first, or include waiting messages."
		}
		problems = append(problems, fmt.Sprintf(text, humanize.Count(waiting, "waiting message")))
	}
	if late > 0 {
		problems = append(problems, "It left "+humanize.Count(late, "message")+" that arrived or ended at the last moment. "+
			"Stop the sender from sending more, and erase again.")
	}
	if v.Mentions > 0 {
		problems = append(problems, "The value is still in "+humanize.Count(v.Mentions, "other message")+" without it in "+v.Field+". "+
			"Such a message may be someone else's, so it was not changed. Look at each, purge it once it is settled, and erase again.")
	}
	for _, kind := range slices.Sorted(maps.Keys(v.Kept)) {
		problems = append(problems, fmt.Sprintf("The value is still in %s (%s), because a waiting message or a source depends on it. "+
			"Erase again once that has moved on.", kind, humanize.Number(v.Kept[kind])))
	}
	for _, kind := range slices.Sorted(maps.Keys(v.Doubtful)) {
		problems = append(problems, fmt.Sprintf("It did not change %s (%s) in which the value may mean someone or something else. "+
			"They stay until they expire or an operator removes them.", kind, humanize.Number(v.Doubtful[kind])))
	}
	return problems
}

// Notes says where the erasure cannot find the person.
func (v erasureView) Notes() (notes []string) {
	if v.State() == "running" {
		return nil
	}
	if v.AtLeast {
		notes = append(notes, "Counting stopped early, to limit the load on the database. An erasure takes all that match.")
	}
	if v.Spared > 0 {
		notes = append(notes, "Kept as someone else's: "+humanize.Count(v.Spared, "related message")+" with another value in "+v.Field+
			", or linked only by an edited copy that does not share the value.")
	}
	if v.Longer > 0 {
		notes = append(notes, "Kept as someone else's: "+humanize.Count(v.Longer, "longer value")+" of "+v.Field+" with this value inside.")
	}
	if v.SharedIDs > 0 {
		notes = append(notes, "Kept until expiry: "+humanize.Count(v.SharedIDs, "source id")+" of parts or emptied messages, without the value. "+
			"Such an id may also stop a redelivery of other people's data.")
	}
	if v.IsName && !v.Short {
		notes = append(notes, "The value is also a name in Sluice, or a part of many other values. "+
			"In logs it is removed only where it is marked as a key or as the field.")
	}
	if len(v.Undeclared) > 0 {
		notes = append(notes, "These queues do not declare "+v.Field+", so only the relatives of a match are found in them: "+
			strings.Join(v.Undeclared, ", ")+".")
	}
	const unmatched = "A message that failed before its fields were computed, or is older than the field, does not match. "
	switch {
	case v.Short:
		notes = append(notes, unmatched+"The value is too short to be recognized in such messages. "+
			"In logs it is removed only where it is marked as a key or as the field.")
	case v.isDryRun():
		notes = append(notes, unmatched+"The erasure reads all other messages, and lists those that contain the value. A dry run does not.")
	}
	return notes
}

func (v erasureView) toJSON() apitype.Erasure {
	total := v.Total()
	return apitype.Erasure{
		ID: formatID(v.ID), State: v.State(), Field: v.Field, Waiting: v.Waiting,
		Summary: v.Summary(), Problems: append([]string{}, v.Problems()...), Notes: append([]string{}, v.Notes()...),
		Removed: total.Removed, Emptied: total.Emptied, Left: total.Left, AtLeast: v.AtLeast,
		Counts:   route.Map(v.Counts, func(c record.ErasureCount) apitype.ErasureCount { return apitype.ErasureCount(c) }),
		Scrubbed: v.Scrubbed, Kept: v.Kept, Mentions: v.Mentions, MentionIDs: route.Map(v.MentionIDs, formatID), Undeclared: v.Undeclared,
		Doubtful: v.Doubtful, Spared: v.Spared, SparedIDs: route.Map(v.SparedIDs, formatID),
		By: v.By, CreatedAt: v.CreatedAt.UTC(), FinishedAt: v.FinishedAt.UTC(),
	}
}
