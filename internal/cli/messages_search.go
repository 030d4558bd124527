package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
)

const (
	searchPage = 200
	// cellWidth is how much of a key, of the fields or of a reason the table shows.
	cellWidth = 60
)

type searchCommand struct {
	Term   string    `arg:"" optional:"" help:"A declared field's value, an id, a trace id or a source's message id, to find in all channels, in any letter case."`
	Queue  queueName `placeholder:"CHANNEL/QUEUE" help:"List this queue's messages, by the filters."`
	Limit  int       `default:"50" help:"The most messages to print."`
	Oldest bool      `help:"List the queue's oldest first."`
	JSON   bool      `help:"Print JSON."`
	filterFlags
	serverFlags
}

// A listing keeps each message as the API gave it, for --json.
type listing struct {
	Messages   []json.RawMessage `json:"messages"`
	NextCursor string            `json:"next_cursor,omitempty"`
	Examined   int64             `json:"examined,omitempty"`
	Unsearched int64             `json:"unsearched,omitempty"`
	// These only resemble the value.
	PrefixMatches  []json.RawMessage `json:"prefix_matches,omitempty"`
	PartialMatches []json.RawMessage `json:"partial_matches,omitempty"`
}

func (c *searchCommand) Run(p *process) error {
	query, err := c.query()
	switch {
	case err != nil:
		return err
	case (c.Term == "") == (c.Queue == ""):
		return errors.New("give either a value to find in all channels, or --queue with any filters")
	case c.Term != "" && (len(query) > 0 || c.Oldest):
		return errors.New("filters and --oldest are for one queue; name it with --queue, in place of the value")
	case c.Limit < 1:
		return errors.New("--limit must be above 0")
	}
	return c.connect(func(ctx context.Context, api *client) (err error) {
		found := listing{Messages: []json.RawMessage{}}
		if c.Term != "" {
			err = api.get(ctx, "/search", url.Values{"q": {c.Term}, "limit": {strconv.Itoa(c.Limit)}}, &found)
		} else {
			err = c.list(ctx, api, query, newProgress(p.stderr), &found)
		}
		if err != nil {
			return err
		}
		return c.report(p, found)
	})
}

func (c *searchCommand) list(ctx context.Context, api *client, query url.Values, bar *progress, found *listing) error {
	defer bar.end()
	if c.Oldest {
		query.Set("order", "oldest")
	}
	for {
		var page listing
		query.Set("limit", strconv.Itoa(min(c.Limit-len(found.Messages), searchPage)))
		if err := api.get(ctx, c.Queue.path()+"/messages", query, &page); err != nil {
			return err
		}
		found.Messages = append(found.Messages, page.Messages...)
		found.NextCursor = page.NextCursor
		found.Examined += page.Examined
		found.Unsearched += page.Unsearched
		if found.NextCursor == "" || len(found.Messages) >= c.Limit {
			return nil
		}
		query.Set("cursor", page.NextCursor)
		bar.show(0, 0, fmt.Sprintf("%d found among %s", len(found.Messages), countMessages(found.Examined)))
	}
}

func (c *searchCommand) report(p *process, found listing) error {
	if found.Unsearched > 0 {
		fmt.Fprintf(p.stderr, "Not searched: %s. Only an administrator can search a restricted body.\n", countMessages(found.Unsearched))
	}
	if c.JSON {
		return p.print(true, found, nil)
	}
	hits, err := decodeHits(found.Messages)
	if err != nil {
		return err
	}
	if c.Term != "" {
		return c.reportHits(p, hits, found)
	}
	if len(hits) == 0 {
		fmt.Fprintf(p.stderr, "No message of %s matches.\n", c.Queue)
		if c.Key != nil {
			fmt.Fprintf(p.stderr, "The key must be exactly %q, with its letter case and spaces.\n", *c.Key)
		}
		return nil
	}
	err = p.print(false, nil, func(w io.Writer) { printMessages(w, hits) })
	if found.NextCursor != "" {
		fmt.Fprintln(p.stderr, raiseLimitHint)
	}
	return err
}

const raiseLimitHint = "There may be more. Raise --limit to see them."

// reportHits prints the result of a search for a value. Whatever is not the value itself comes under a line that says so.
func (c *searchCommand) reportHits(p *process, hits []apitype.Hit, found listing) error {
	var exact, numbered []apitype.Hit
	for _, hit := range hits {
		if hit.Matched == record.MatchedID {
			numbered = append(numbered, hit)
		} else {
			exact = append(exact, hit)
		}
	}
	prefixed, err := decodeHits(found.PrefixMatches)
	if err != nil {
		return err
	}
	partial, err := decodeHits(found.PartialMatches)
	if err != nil {
		return err
	}
	if len(exact) == 0 {
		fmt.Fprintln(p.stderr, "No message has that as a declared field, trace id or source id. To search keys or bodies, use --queue with --key or --body.")
	}
	err = p.print(false, nil, func(w io.Writer) {
		printSection(w, "", exact)
		printSection(w, "Partial matches, which are unfinished and have it inside a field:\n", partial)
		printSection(w, "Prefix matches, which have a value that starts with it:\n", prefixed)
		printSection(w, "Only Sluice's own message number matches for:\n", numbered)
	})
	if len(hits) == c.Limit {
		fmt.Fprintln(p.stderr, raiseLimitHint)
	}
	return err
}

func decodeHits(messages []json.RawMessage) ([]apitype.Hit, error) {
	hits := make([]apitype.Hit, len(messages))
	for i, message := range messages {
		if err := json.Unmarshal(message, &hits[i]); err != nil {
			return nil, fmt.Errorf("the server's answer cannot be read: %w", err)
		}
	}
	return hits, nil
}

func printSection(w io.Writer, heading string, hits []apitype.Hit) {
	if len(hits) > 0 {
		fmt.Fprint(w, heading)
		printMessages(w, hits)
	}
}

func printMessages(w io.Writer, messages []apitype.Hit) {
	fmt.Fprintln(w, "ID\tQUEUE\tSTATE\tRECEIVED\tKEY\tFIELDS\tREASON")
	for _, m := range messages {
		var fields []string
		switch m.Matched {
		case record.MatchedSourceID:
			fields = append(fields, "source_id="+m.SourceID)
		case record.MatchedTraceID:
			fields = append(fields, "trace_id="+m.TraceID)
		}
		// The field that matched comes first, because the cell may be cut.
		if m.MatchedField != "" {
			fields = append(fields, m.MatchedField+"="+m.Fields[m.MatchedField])
		}
		for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
			if name != m.MatchedField {
				fields = append(fields, name+"="+m.Fields[name])
			}
		}
		if m.Device != "" && m.Reason != "" {
			m.Reason = m.Device + ": " + m.Reason
		}
		state := string(m.State)
		if m.MovedTo != "" {
			state = "moved"
		}
		cells := []string{
			m.ID,
			m.Channel + "/" + m.Queue,
			state,
			m.ReceivedAt.Format(time.RFC3339),
			m.Key,
			strings.Join(fields, " "),
			m.Reason,
		}
		for i, text := range cells {
			cells[i] = printable(text)
			if len([]rune(cells[i])) > cellWidth {
				cells[i] = fmt.Sprintf("%.*s…", cellWidth-1, cells[i])
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
}
