package web

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	exportAudit = "export messages"
	importAudit = "import messages"

	linesType = "application/jsonl"
	// idParameter picks one message, and may be repeated.
	idParameter = "id"
	// stallTimeout is how long an upload or a download may make no progress.
	stallTimeout = time.Minute
)

// transferServer serves exports and imports.
type transferServer struct{ *Server }

func (s transferServer) transferRoutes() []route.Route {
	return []route.Route{
		route.Page(queuePattern+"/export", auth.Operator, s.export).Audited(exportAudit),
		route.Raw(http.MethodGet, apiQueue+"/export", auth.Operator,
			"Streams the messages that match a filter, or up to 10,000 ids, in arrival order; format is jsonl (the default) or csv. "+
				"It is not a snapshot, and leaves out later arrivals. "+
				"Without a filter beyond state, the header Sluice-Expected-Messages gives the count.",
			s.export).
			Audited(exportAudit).WithQuery(filterParameters(idParameter, "format")...).Returns(http.StatusOK, route.Content{MediaType: linesType}),

		route.Page(queuePattern+"/import", auth.Operator, s.showImport),
		route.RawForm(queuePattern+"/import", auth.Operator, importAudit, s.submitImport),
		route.Raw(http.MethodPost, apiQueue+"/import", auth.Operator,
			"Stores the messages of a file of JSON Lines in order, each once. "+
				"With run=NAME it stores them again, once for each name. A node runs two imports at a time, and a third gets 503 after 3 seconds.",
			s.postImport).
			ForIntake().Audited(importAudit).WithQuery("run").Accepts(route.Content{MediaType: linesType}).
			Returns(http.StatusOK, route.JSON[apitype.Imported]()),
	}
}

func (s transferServer) export(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return problem.Invalid("the query string cannot be read: %v", err)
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
	out.name = fmt.Sprintf("%s-%s-%s.%s", q.Channel, q.Name, time.Now().UTC().Format(fileTimeLayout), format)
	writeFile := export.WriteLines
	if format == "csv" {
		out.media = csvType
		writeFile = export.WriteCSV
	} else if format != "jsonl" {
		return problem.Invalid("the format is jsonl or csv, not %.64q", format)
	}
	route.SetAuditDetail(r, "%s: %s", format, describeSelection(filter, query[idParameter]))
	return out.finish(s.log, writeFile(r.Context(), out))
}

// describeSelection describes an export or a search for the audit log. It leaves out text that was searched for in bodies and
// reasons.
func describeSelection(filter record.Filter, ids []string) string {
	if len(ids) > 0 {
		return fmt.Sprintf("%s by id, %.200s", humanize.Count(int64(len(ids)), "message"), strings.Join(ids, " "))
	}
	query := filterQuery(filter)
	for _, name := range []string{"q", "reason", "cause"} {
		if query.Has(name) {
			query.Set(name, "...")
		}
	}
	return describeQuery(query, "all messages")
}

// describeQuery writes a query without its empty values, and without escapes, so that an erasure finds a value in it.
func describeQuery(query url.Values, ifEmpty string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if value := query.Get(name); value != "" {
			pairs = append(pairs, name+"="+value)
		}
	}
	return cmp.Or(strings.Join(pairs, "&"), ifEmpty)
}
