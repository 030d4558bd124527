package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/apitype"
)

const (
	jobPoll = 200 * time.Millisecond
	// jobFollowTimeout is how long to keep polling a server that does not respond. It allows for a restart.
	jobFollowTimeout = 30 * time.Second
)

type requeueCommand struct {
	Queue     queueName `arg:"" help:"The queue, as CHANNEL/QUEUE. Its errored messages are requeued, unless --state or --id selects others."`
	ID        []string  `name:"id" sep:"none" help:"Requeue this message, and use no filter. Repeat it for more."`
	From      string    `enum:"failed,next,top" default:"failed" help:"Resume at the device that failed, continue after a device that was removed, or start from the top: failed, next or top."`
	PerSecond *float64  `placeholder:"N" help:"Requeue at most this many a second."`
	Limit     *int      `placeholder:"N" help:"Requeue only this many, oldest first."`
	Note      string    `help:"A note for each message's history."`
	DryRun    bool      `help:"Count the messages, and change nothing."`
	Yes       bool      `short:"y" help:"Do not ask."`
	NoWait    bool      `help:"Start the job, and do not follow it."`
	JSON      bool      `help:"Print JSON."`
	filterFlags
	serverFlags
}

func describeCount(dryRun apitype.DryRun) string {
	if dryRun.AtLeast {
		return "at least " + countMessages(dryRun.Count)
	}
	return countMessages(dryRun.Count)
}

// A job is a job's status, with the response that it came from for --json.
type job struct {
	apitype.Job
	raw json.RawMessage
}

func (j *job) UnmarshalJSON(data []byte) error {
	*j = job{raw: bytes.Clone(data)}
	return json.Unmarshal(data, &j.Job)
}

func (c *requeueCommand) Run(p *process) error {
	action, err := c.bulkAction()
	if err != nil {
		return err
	}
	var selected apitype.DryRun
	err = c.connect(func(ctx context.Context, api *client) error {
		return api.post(ctx, c.Queue.path()+"/actions/dry-run", action, &selected)
	})
	if err != nil {
		return err
	}
	nothingToDo := selected.Count == 0 && !selected.AtLeast
	if c.DryRun || nothingToDo {
		return p.print(c.JSON, selected, func(w io.Writer) { fmt.Fprintf(w, "%s has %s to requeue.\n", c.Queue, describeCount(selected)) })
	}
	// No signal is caught while the question is open, so Ctrl-C ends it.
	if c.Yes {
		fmt.Fprintf(p.stderr, "Requeuing %s in %s.\n", describeCount(selected), c.Queue)
	} else if !confirm(p.stderr, fmt.Sprintf("Requeue %s in %s?", describeCount(selected), c.Queue)) {
		return errors.New("nothing was requeued; answer y, or add --yes")
	}
	action.AsOf = selected.AsOf
	return c.connect(func(ctx context.Context, api *client) error { return c.runJob(ctx, p, api, action) })
}

// bulkAction converts the flags to a request.
func (c *requeueCommand) bulkAction() (apitype.BulkAction, error) {
	action := apitype.BulkAction{Action: record.Requeue, From: c.From, Note: c.Note, IDs: c.ID}
	query, err := c.query()
	switch {
	case err != nil:
		return action, err
	case c.Limit != nil && *c.Limit < 1, c.PerSecond != nil && *c.PerSecond <= 0:
		return action, errors.New("--limit and --per-second must be above 0; leave them out for no cap")
	case c.ID != nil && len(query) > 0:
		return action, errors.New("pick the messages with either --id or filters, not both")
	}
	if c.Limit != nil {
		action.Limit = *c.Limit
	}
	if c.PerSecond != nil {
		action.PerSecond = *c.PerSecond
	}
	if c.ID == nil {
		action.Filter, err = requeueFilter(query)
	}
	return action, err
}

// requeueFilter converts the query of the filter flags to a request's filter. The default state is errored.
func requeueFilter(query url.Values) (filter *apitype.Filter, err error) {
	filter = &apitype.Filter{
		State:    cmp.Or(query.Get("state"), string(record.Errored)),
		Key:      query.Get("key"),
		Fields:   map[string]string{},
		Device:   query.Get("device"),
		Reason:   query.Get("reason"),
		Cause:    query.Get("cause"),
		Split:    query.Get("split"),
		Contains: query.Get("q"),
	}
	for name := range query {
		if field, ok := strings.CutPrefix(name, "field."); ok {
			filter.Fields[field] = query.Get(name)
		}
	}
	filter.Since, filter.Until, err = units.ParseTimeRange(query.Get("since"), query.Get("until"), time.Now())
	if err != nil {
		return nil, err
	}
	return filter, nil
}

func confirm(out io.Writer, question string) bool {
	fmt.Fprintf(out, "%s [y/N] ", question)
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil || !isTerminal(os.Stdin) {
		fmt.Fprintln(out) // no echo has ended the line
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func (c *requeueCommand) runJob(ctx context.Context, p *process, api *client, action apitype.BulkAction) error {
	var j job
	err := api.post(ctx, c.Queue.path()+"/actions", action, &j)
	if errors.As(err, new(apiError)) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w; the job may have started, so look at %s/jobs before you try again", err, api.base)
	}
	if !c.NoWait {
		if err := j.follow(ctx, api, newProgress(p.stderr)); err != nil {
			return fmt.Errorf("%w; the job continues, and %s/jobs/%s shows it and can cancel it", err, api.base, printable(j.ID))
		}
		j.awaitResults(ctx, api)
	}
	err = p.print(c.JSON, j.raw, func(w io.Writer) {
		fmt.Fprintf(w, "Job %s is %s: %d requeued, %d skipped\n", printable(j.ID), printable(j.State), j.Done, j.Skipped)
		j.printResults(w, api)
	})
	if err == nil && j.State == "cancelled" {
		return errReported
	}
	return err
}

// follow keeps j up to date until it has ended.
func (j *job) follow(ctx context.Context, api *client, bar *progress) error {
	defer bar.end()
	lastResponse := time.Now()
	for j.State == "running" {
		total := j.Count
		if j.AtLeast {
			total = 0
		}
		bar.show(j.Done+j.Skipped, total, strings.TrimSpace(countMessages(j.Done)+" requeued. "+printable(j.WaitingReason)))
		backoff.Sleep(ctx, jobPoll)
		err := api.get(ctx, "/jobs/"+url.PathEscape(j.ID), nil, j)
		if err == nil {
			lastResponse = time.Now()
		} else if ctx.Err() != nil || time.Since(lastResponse) > jobFollowTimeout {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}
