package web

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

const (
	exportAudit, importAudit = "export messages", "import messages"

	linesType = "application/jsonl"
	// idParameter picks one message, and may be repeated.
	idParameter = "id"
	// stallLimit is how long a file may stand still on its way in or out.
	stallLimit = time.Minute
)

func (s *Server) transferRoutes() []route {
	return []route{
		page(queuePattern+"/export", operator, s.export).audited(exportAudit),
		raw(http.MethodGet, apiQueue+"/export", operator, "Streams messages in arrival order, as JSON Lines or as CSV.", s.export).
			audited(exportAudit).with(filterParameters(idParameter, "format")...).gives(http.StatusOK, content{media: linesType}),

		page(queuePattern+"/import", operator, s.showImport),
		{method: http.MethodPost, pattern: queuePattern + "/import", least: operator, action: importAudit, serve: s.submitImport},
		raw(http.MethodPost, apiQueue+"/import", operator, "Stores the messages of a file of JSON Lines in order, each once.", s.postImport).
			bringing().audited(importAudit).with("run").takes(content{media: linesType}).gives(http.StatusOK, jsonOf[importedJSON]()),
	}
}

func (s *Server) export(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query string cannot be read: %v", err)
	}
	filter, err := parseFilter(query)
	if err != nil {
		return err
	}
	export, err := q.Export(r.Context(), filter, query[idParameter])
	if err != nil {
		return err
	}
	format := cmp.Or(strings.ToLower(query.Get("format")), "jsonl")
	out := &download{w: w, media: linesType, expected: export.Expected}
	out.name = fmt.Sprintf("%s-%s-%s.%s", q.Channel, q.Name, time.Now().UTC().Format("20060102-150405"), format)
	writeFile := export.WriteLines
	if format == "csv" {
		out.media, writeFile = "text/csv; charset=utf-8", export.WriteCSV
	} else if format != "jsonl" {
		return invalid("the format is jsonl or csv, not %.64q", format)
	}
	detail(r, "%s: %s", format, describePick(filter, query[idParameter]))
	if err = writeFile(r.Context(), out); err != nil && out.begun {
		s.log.Warn("an export broke off", "channel", q.Channel, "queue", q.Name, "error", err)
		// A response without its end is a failed download to any client.
		panic(http.ErrAbortHandler)
	}
	return err
}

// describePick says what an export holds, without the text that was looked for in bodies and reasons.
func describePick(filter repository.Filter, ids []string) string {
	if len(ids) > 0 {
		return fmt.Sprintf("%s by id, %.200s", formatCount(int64(len(ids)), "message"), strings.Join(ids, " "))
	}
	query := filterQuery(filter)
	for _, name := range []string{"q", "reason", "cause"} {
		if query.Has(name) {
			query.Set(name, "...")
		}
	}
	return cmp.Or(query.Encode(), "all messages")
}

// A download sends its headers with its first bytes, so that an earlier error is answered as any other.
type download struct {
	w           http.ResponseWriter
	name, media string
	expected    int64
	begun       bool
}

func (d *download) Write(p []byte) (int, error) {
	if h := d.w.Header(); !d.begun {
		d.begun = true
		h.Set("Content-Type", d.media)
		h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
		if d.expected > 0 {
			h.Set("Sluice-Expected-Messages", strconv.FormatInt(d.expected, 10))
		}
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(stallLimit)) // it fails only where there is no connection
	return d.w.Write(p)
}
