package queue

import (
	"cmp"
	"context"
	"encoding/hex"
	"regexp"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// unmaskKeys gives their exact keys to the unfinished messages that schema 7 stored with a secret masked.
func (d *dispatcher) unmaskKeys(ctx context.Context) error {
	for {
		ids, err := d.DB.MaskedKeys(ctx, d.ID)
		if err != nil || len(ids) == 0 {
			return err
		}
		changes := make([]repository.Unmasking, len(ids))
		for i, id := range ids {
			stored, err := d.DB.MaskedKey(ctx, d.ID, id)
			if err != nil {
				return err
			}
			if changes[i], err = d.unmask(ctx, stored); err != nil {
				return err
			}
		}
		if err := d.DB.Unmask(ctx, d.lease, changes); err != nil {
			return err
		}
	}
}

// unmask works a message's key out again, from whichever of its two versions gives
// one that fits. If neither does, the key is foreign, so later messages wait for this one.
func (d *dispatcher) unmask(ctx context.Context, stored repository.MaskedKey) (repository.Unmasking, error) {
	change := repository.Unmasking{Was: stored.Key, Fields: stored.Fields, Ref: repository.Ref{ID: stored.ID, Key: stored.Key}}
	if d.Settings.OrderBy == nil && !strings.Contains(stored.Key, redact.Mask) {
		return change, nil // a source's long key
	}
	for _, m := range versionsOf(stored) {
		if d.Settings.OrderBy == nil {
			break
		}
		labels, err := d.labelsOf(ctx, m)
		if err != nil {
			return change, err
		}
		if !couldBe(stored.Key, m.Key) {
			continue
		}
		change.Ref.Key = m.Key
		for name, value := range stored.Fields {
			if couldBe(value, labels.Fields[name]) {
				change.Fields[name] = labels.Fields[name]
			}
		}
		return change, nil
	}
	change.Ref.Rule = repository.ForeignRule
	return change, nil
}

// versionsOf returns a message as it was received and, if that differs, as it will resume.
func versionsOf(stored repository.MaskedKey) (versions []*devices.Message) {
	for _, version := range []repository.Content{stored.Received, stored.Resume} {
		if version.Body == nil && version.Meta == "" {
			continue
		}
		m := devices.NewMessage(version.Body)
		if version.Body == nil {
			m.SetBody(stored.Received.Body)
		}
		m.Meta = record.DecodeMeta(cmp.Or(version.Meta, stored.Received.Meta))
		versions = append(versions, m)
	}
	return versions
}

// claimed returns those of the dedup keys that a message has claimed, each with that message.
func (q *Queue) claimed(ctx context.Context, keys []string, now time.Time) (map[string]int64, error) {
	if !q.claimsExact.Load() {
		if err := q.unmaskClaims(ctx); err != nil {
			return nil, err
		}
		q.claimsExact.Store(true)
	}
	return q.DB.Claimed(ctx, q.ID, keys, now)
}

// unmaskClaims gives their exact form to the dedup keys that schema 7 stored with a secret masked.
func (q *Queue) unmaskClaims(ctx context.Context) error {
	for {
		masked, err := q.DB.MaskedClaims(ctx, q.ID)
		if err != nil || len(masked) == 0 {
			return err
		}
		q.stalls.noteFailure("New messages wait while the queue's dedup keys are brought up to date after an upgrade", "")
		exact := map[int64]string{}
		for id, key := range masked {
			if exact[id], err = q.exactClaim(ctx, id, key); err != nil {
				return err
			}
		}
		if err := q.DB.UnmaskClaims(ctx, q.ID, masked, exact); err != nil {
			return err
		}
	}
}

// exactClaim works a message's dedup key out again. If the body is gone, the key stays masked.
func (q *Queue) exactClaim(ctx context.Context, id int64, masked string) (string, error) {
	stored, err := q.DB.MaskedKey(ctx, q.ID, id)
	if err != nil {
		return "", err
	}
	for _, m := range versionsOf(stored) {
		labels, err := q.labelsOf(ctx, m)
		if err != nil || couldBe(masked, labels.DedupKey) {
			return labels.DedupKey, err
		}
	}
	return masked, nil
}

// couldBe reports whether masking some secrets in a label could have given masked.
func couldBe(masked, label string) bool {
	const digestLength = 32
	pattern, end := masked, "$"
	if at := strings.LastIndex(masked, "…"); at >= 0 && len(masked)-at == len("…")+digestLength {
		if _, err := hex.DecodeString(masked[len(masked)-digestLength:]); err == nil {
			// Of a long value only the start is known, and masks have moved the place where it was cut.
			pattern, end = strings.ToValidUTF8(masked[:at/2], ""), ""
			pattern, _, _ = strings.Cut(pattern, "[")
		}
	}
	pattern = strings.ReplaceAll(regexp.QuoteMeta(pattern), regexp.QuoteMeta(redact.Mask), ".+")
	matches, _ := regexp.MatchString("(?s)^"+pattern+end, label) // a quoted pattern is valid
	return matches && label != ""
}
