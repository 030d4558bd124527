package access

import (
	"cmp"
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	accessdb "github.com/sluice-engine/sluice/repository/access"
)

const (
	auditPage, maxAuditPage = 50, 1000
	maxAbout                = 1000
	// listedBlocks is how many blocks of ids a page reads for each use of an entry, and listedRanges how many ranges it keeps.
	listedBlocks, listedRanges = 20, 100
	// exportedBlocks is how many blocks of ids an export reads at a time.
	exportedBlocks = 200
)

// An AuditListing asks for a page of the audit log.
type AuditListing struct {
	account.AuditFilter
	Cursor string
	Limit  int
}

var sqsMessageID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// SetMessage sets the filter for a message's id or an SQS message id, as typed. Empty text sets nothing.
func (l *AuditListing) SetMessage(text string) error {
	id := strings.ToLower(strings.TrimSpace(text))
	if sqsMessageID.MatchString(id) {
		l.SQSMessage = id
		return nil
	}
	l.Message = cursor.ParseID(strings.TrimPrefix(id, "#"))
	if l.Message == 0 && id != "" {
		return errs.New(errs.ErrInvalid,
			"the message is given by its id, such as 148, or by an SQS message id, not %.64q; search for a field's value to find the id", text)
	}
	return nil
}

// normalize checks the listing, and writes its values as they are stored.
func (l *AuditListing) normalize() error {
	switch {
	case l.Limit > maxAuditPage:
		return errs.New(errs.ErrInvalid, "a page of the audit log has at most %d entries", maxAuditPage)
	case l.Outcome != "" && !slices.Contains(AuditOutcomes(), l.Outcome):
		return errs.New(errs.ErrInvalid, "the outcome is one of %s, not %.64q", strings.Join(AuditOutcomes(), ", "), l.Outcome)
	case len(l.About) > maxAbout:
		return errs.New(errs.ErrInvalid, "the text to find has at most %d bytes", maxAbout)
	case !l.Until.IsZero() && !l.Since.Before(l.Until):
		return errs.New(errs.ErrInvalid, `"since" must be earlier than "until"`)
	}
	l.Actor = UserName(l.Actor)
	if l.Address == "" {
		return nil
	}
	address, err := netip.ParseAddr(l.Address)
	if err != nil {
		return errs.New(errs.ErrInvalid, "the address is a whole IP address, such as 192.0.2.7, not %.64q", l.Address)
	}
	l.Address = address.Unmap().String()
	return nil
}

// An AuditListed is an entry with its messages.
type AuditListed struct {
	account.AuditEntry
	// Messages has the first ids of each use.
	Messages []account.AuditMessages
	// Uses are those of the message that the filter names.
	Uses []account.Use
}

// Audit returns a page of the log, the newest first, and the cursor of the
// next. A page may be short, or empty, and still have one after it.
func (a Accounts) Audit(ctx context.Context, l AuditListing) (listed []AuditListed, token string, err error) {
	entries, messages, token, err := a.readAudit(ctx, l)
	for _, e := range entries {
		entry := AuditListed{AuditEntry: e}
		for _, m := range messages[e.ID] {
			m.Ranges = slices.Clone(m.Ranges[:min(len(m.Ranges), listedRanges)])
			entry.Messages = append(entry.Messages, m.AuditMessages)
			if m.HasMessage {
				entry.Uses = append(entry.Uses, m.Use)
			}
		}
		listed = append(listed, entry)
	}
	return listed, token, err
}

// readAudit returns a page of entries, and their first messages by the entries' ids.
func (a Accounts) readAudit(
	ctx context.Context, l AuditListing,
) (entries []account.AuditEntry, messages map[int64][]accessdb.AuditMessages, token string, err error) {
	if err := l.normalize(); err != nil {
		return nil, nil, "", err
	}
	before, err := cursor.ParsePosition(l.Cursor, l.Until, "the audit log")
	if err != nil {
		return nil, nil, "", err
	}
	entries, next, err := accessdb.AuditEntries(ctx, a.db, l.AuditFilter, before, cmp.Or(l.Limit, auditPage))
	if err != nil {
		return nil, nil, "", errs.Database(err)
	}
	all, err := accessdb.FirstAuditMessages(ctx, a.db, entries, l.Message, listedBlocks)
	if err != nil {
		return nil, nil, "", errs.Database(err)
	}
	messages = map[int64][]accessdb.AuditMessages{}
	for _, m := range all {
		messages[m.Entry.ID] = append(messages[m.Entry.ID], m)
	}
	for id, uses := range messages {
		messages[id] = withoutFulfilledRequest(uses)
	}
	return entries, messages, cursor.FormatPosition(next), nil
}

// withoutFulfilledRequest drops the use "requested" from an entry that went on to use messages.
func withoutFulfilledRequest(uses []accessdb.AuditMessages) []accessdb.AuditMessages {
	if len(uses) == 1 {
		return uses
	}
	return slices.DeleteFunc(uses, func(m accessdb.AuditMessages) bool { return m.Use == account.Requested })
}

// An AuditWriter takes an entry with some of its messages. The use is empty for an entry that has none.
type AuditWriter func(e account.AuditEntry, use account.Use, ids []account.IDRange) error

// ExportAudit passes every matching entry to write, the newest first, with all of its messages in one or more calls.
// It keeps no connection to the database during a call.
func (a Accounts) ExportAudit(ctx context.Context, f account.AuditFilter, write AuditWriter) error {
	l := AuditListing{AuditFilter: f, Limit: maxAuditPage / 5}
	for {
		entries, messages, next, err := a.readAudit(ctx, l)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := a.exportEntry(ctx, e, messages[e.ID], write); err != nil {
				return err
			}
		}
		if next == "" {
			return nil
		}
		l.Cursor = next
	}
}

func (a Accounts) exportEntry(ctx context.Context, e account.AuditEntry, uses []accessdb.AuditMessages, write AuditWriter) error {
	if len(uses) == 0 {
		return write(e, "", nil)
	}
	for _, m := range uses {
		var written int64
		for written+account.CountIDs(m.Ranges) < m.Count {
			// The last range may continue in the next block.
			last := len(m.Ranges) - 1
			if last > 0 {
				if err := write(e, m.Use, m.Ranges[:last]); err != nil {
					return err
				}
				written += account.CountIDs(m.Ranges[:last])
				m.Ranges = m.Ranges[last:]
			}
			found, err := m.ReadMore(ctx, a.db, exportedBlocks)
			if err != nil {
				return errs.Database(err)
			}
			if !found {
				break // retention has just deleted the rest
			}
		}
		if err := write(e, m.Use, m.Ranges); err != nil {
			return err
		}
	}
	return nil
}

// AuditActions returns the actions that occur in the log, sorted.
func (a Accounts) AuditActions(ctx context.Context) ([]string, error) {
	actions, err := accessdb.AuditActions(ctx, a.db)
	return actions, errs.Database(err)
}
