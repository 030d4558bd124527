package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/archive"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/route"
)

// rangesPerRow keeps a cell of ids within the 32,767 characters that Excel reads.
const rangesPerRow = 500

// exportAuditLog writes a row for each use of an entry's messages, or several if it has many ids.
func (s auditServer) exportAuditLog(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	l, err := parseAuditFilter(query)
	if err != nil {
		return err
	}
	route.SetAuditDetail(r, "%s", describeQuery(query, "all entries"))
	s.flushSends(r)
	out := &download{w: w, media: csvType, name: "audit-" + time.Now().UTC().Format(fileTimeLayout) + ".csv"}
	sheet := archive.NewSheet(out,
		"entry", "at_utc", "last_at_utc", "user", "token", "address", "action", "outcome", "path", "detail", "use", "count", "message_ids")
	err = s.accounts.ExportAudit(r.Context(), l.AuditFilter, func(e account.AuditEntry, use account.Use, ids []account.IDRange) error {
		writeRow := func(ids []account.IDRange) error {
			return sheet.Row(formatID(e.ID), archive.SheetTime(e.At), archive.SheetTime(e.LastAt), e.Actor, e.Token, e.Address,
				e.Action, e.Outcome, e.Path, e.Detail, string(use), strconv.FormatInt(account.CountIDs(ids), 10), formatRanges(ids))
		}
		if len(ids) == 0 {
			return writeRow(nil)
		}
		for chunk := range slices.Chunk(ids, rangesPerRow) {
			if err := writeRow(chunk); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = sheet.Finish()
	}
	return out.finish(s.log, err)
}

// formatRanges writes "3 to 7" and not "3-7", which a spreadsheet would read as a date.
func formatRanges(ids []account.IDRange) string {
	texts := route.Map(ids, func(r account.IDRange) string {
		if r.First == r.Last {
			return formatID(r.First)
		}
		return formatID(r.First) + " to " + formatID(r.Last)
	})
	return strings.Join(texts, ", ")
}
