package queue

import (
	"context"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository/upgrade"
)

// Schema 7 stored keys, fields and dedup keys with their secrets masked. A masked key does not
// equal the exact key of a newer message. This file computes the exact values again after an upgrade.

// migrateMaskedKeys replaces the masked keys of the queue's unfinished messages with the exact ones.
func (f *feeder) migrateMaskedKeys(ctx context.Context) error {
	for {
		ids, err := upgrade.MaskedKeys(ctx, f.DB, f.ID)
		if err != nil || len(ids) == 0 {
			return err
		}
		changes := make([]upgrade.Unmasking, len(ids))
		for i, id := range ids {
			stored, err := upgrade.MaskedKey(ctx, f.DB, f.ID, id)
			if err != nil {
				return err
			}
			changes[i], err = f.recomputeKey(ctx, stored)
			if err != nil {
				return err
			}
		}
		if err := upgrade.Unmask(ctx, f.DB, f.lease, changes); err != nil {
			return err
		}
	}
}

// recomputeKey computes a message's key again, from its content as received or as it will resume. If neither gives
// a key that matches the masked one, the message gets [record.ForeignRule], so that later messages wait for it.
func (f *feeder) recomputeKey(ctx context.Context, stored record.Message) (upgrade.Unmasking, error) {
	change := upgrade.Unmasking{OldKey: stored.Key, Fields: stored.Fields, Ref: record.Ref{ID: stored.ID, Key: stored.Key}}
	if f.Settings.OrderBy == nil && !strings.Contains(stored.Key, redact.Mask) {
		return change, nil // the source's key was only shortened, and not masked
	}
	for _, m := range contentsOf(stored) {
		if f.Settings.OrderBy == nil {
			break
		}
		labels, err := f.queue.intake.labelsOf(ctx, m)
		if err != nil {
			return change, err
		}
		if !matchesMasked(stored.Key, m.Key) {
			continue
		}
		change.Ref.Key = m.Key
		for name, value := range stored.Fields {
			if matchesMasked(value, labels.Fields[name]) {
				change.Fields[name] = labels.Fields[name]
			}
		}
		return change, nil
	}
	change.Ref.OrderRule = record.ForeignRule
	return change, nil
}

// contentsOf returns a message as it was received and, if that differs, as it will resume.
func contentsOf(stored record.Message) (versions []*devices.Message) {
	stored.Key = "" // it is masked, so no expression may use it
	if stored.Body != nil || stored.Meta != "" {
		versions = append(versions, stored.AsReceived())
	}
	if stored.Changed() {
		versions = append(versions, stored.AsFinal())
	}
	return versions
}

// unmaskClaims replaces the queue's masked dedup keys with the exact ones.
func (w *writer) unmaskClaims(ctx context.Context) error {
	for {
		masked, err := upgrade.MaskedClaims(ctx, w.DB, w.ID)
		if err != nil || len(masked) == 0 {
			return err
		}
		w.queue.stalls.recordFailure("New messages wait while the queue's dedup keys are brought up to date after an upgrade", "")
		exact := map[int64]string{}
		for id, key := range masked {
			exact[id], err = w.exactClaim(ctx, id, key)
			if err != nil {
				return err
			}
		}
		if err := upgrade.UnmaskClaims(ctx, w.DB, w.ID, masked, exact); err != nil {
			return err
		}
	}
}

// exactClaim computes a message's dedup key again. If the body was erased, the key stays masked.
func (w *writer) exactClaim(ctx context.Context, id int64, masked string) (string, error) {
	stored, err := upgrade.MaskedKey(ctx, w.DB, w.ID, id)
	if err != nil {
		return "", err
	}
	for _, m := range contentsOf(stored) {
		labels, err := w.queue.intake.labelsOf(ctx, m)
		if err != nil || matchesMasked(masked, labels.DedupKey) {
			return labels.DedupKey, err
		}
	}
	return masked, nil
}

// matchesMasked reports whether masking some secrets in a label could have given masked.
func matchesMasked(masked, label string) bool {
	const digestLength = 32
	pattern := masked
	end := "$"
	if at := strings.LastIndex(masked, "…"); at >= 0 && len(masked)-at == len("…")+digestLength {
		if _, err := hex.DecodeString(masked[len(masked)-digestLength:]); err == nil {
			// Only the start of a long value was stored. Masking has changed where it was cut, so compare the first half.
			pattern = strings.ToValidUTF8(masked[:at/2], "")
			end = ""
			pattern, _, _ = strings.Cut(pattern, "[")
		}
	}
	pattern = strings.ReplaceAll(regexp.QuoteMeta(pattern), regexp.QuoteMeta(redact.Mask), ".+")
	matches, _ := regexp.MatchString("(?s)^"+pattern+end, label) // a quoted pattern is valid
	return matches && label != ""
}
