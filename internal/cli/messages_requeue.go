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
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	jobPoll = 200 * time.Millisecond
	// jobPatience is how long a job is followed without an answer, which lets its server restart.
	jobPatience = 30 * time.Second
)

type requeueCommand struct {
	Queue     queueName `arg:"" help:"The queue, as CHANNEL/QUEUE. Its errored messages are meant, unless --state or --id says otherwise."`
	ID        []string  `name:"id" sep:"none" help:"Requeue this message, and use no filter. Repeat it for more."`
	From      string    `enum:"failed,next,top" default:"failed" help:"Resume at the device that failed, continue after a device that was removed, or start from the top: failed, next or top."`
	PerSecond *float64  `placeholder:"N" help:"Requeue at most this many a second."`
	Limit     *int      `placeholder:"N" help:"Requeue only so many of the oldest."`
	Note      string    `help:"A note for each message's history."`
	DryRun    bool      `help:"Count the messages, and change nothing."`
	Yes       bool      `short:"y" help:"Do not ask."`
	NoWait    bool      `help:"Start the job, and do not follow it."`
	JSON      bool      `help:"Print JSON."`
	filterFlags
	serverFlags
}

type order struct {
	Action    string         `json:"action"`
	From      string         `json:"from"`
	Note      string         `json:"note"`
	IDs       []string       `json:"ids,omitempty"`
	Filter    map[string]any `json:"filter,omitempty"`
	Limit     *int           `json:"limit,omitempty"`
	PerSecond *float64       `json:"per_second,omitempty"`
	AsOf      time.Time      `json:"as_of,omitzero"`
}

// A tally is how many messages an order picks.
type tally struct {
	Count   int64     `json:"count"`
	AtLeast bool      `json:"at_least"`
	AsOf    time.Time `json:"as_of"`
}

func (t tally) String() string {
	if t.AtLeast {
		return "at least " + countMessages(t.Count)
	}
	return countMessages(t.Count)
}

type job struct {
	ID, State            string
	Done, Skipped, Count int64
	AtLeast              bool   `json:"at_least"`
	WaitingReason        string `json:"waiting_reason"`
	// whole is the job as the API gave it.
	whole json.RawMessage
}

func (j *job) UnmarshalJSON(data []byte) error {
	type plain job
	*j = job{whole: bytes.Clone(data)}
	return json.Unmarshal(data, (*plain)(j))
}

func (c *requeueCommand) Run(p *process) error {
	o, err := c.order()
	if err != nil {
		return err
	}
	var picked tally
	if err := c.connect(func(ctx context.Context, api *client) error {
		return api.post(ctx, c.Queue.path()+"/actions/dry-run", o, &picked)
	}); err != nil {
		return err
	}
	if c.DryRun || picked.Count == 0 && !picked.AtLeast {
		return p.print(c.JSON, picked, func(w io.Writer) { fmt.Fprintf(w, "%s has %s to requeue.\n", c.Queue, picked) })
	}
	// No signal is caught while the question is open, so Ctrl-C ends it.
	if c.Yes {
		fmt.Fprintf(p.stderr, "Requeuing %s in %s.\n", picked, c.Queue)
	} else if !confirm(p.stderr, fmt.Sprintf("Requeue %s in %s?", picked, c.Queue)) {
		return errors.New("nothing was requeued; answer y, or add --yes")
	}
	o.AsOf = picked.AsOf
	return c.connect(func(ctx context.Context, api *client) error { return c.carryOut(ctx, p, api, o) })
}

func (c *requeueCommand) order() (order, error) {
	o := order{Action: "requeue", From: c.From, Note: c.Note, IDs: c.ID, Limit: c.Limit, PerSecond: c.PerSecond}
	query, err := c.query()
	switch {
	case err != nil:
		return o, err
	case c.Limit != nil && *c.Limit < 1, c.PerSecond != nil && *c.PerSecond <= 0:
		return o, errors.New("--limit and --per-second must be above 0; leave them out for no cap")
	case c.ID != nil && len(query) > 0:
		return o, errors.New("pick the messages with either --id or filters, not both")
	case c.ID != nil:
		return o, nil
	}
	fields := map[string]string{}
	o.Filter = map[string]any{"state": "errored", "fields": fields}
	for name := range query {
		if field, ok := strings.CutPrefix(name, "field."); ok {
			fields[field] = query.Get(name)
		} else if name != "since" && name != "until" {
			o.Filter[name] = query.Get(name)
		} else if o.Filter[name], err = units.ParseMoment(name, query.Get(name)); err != nil {
			return o, err
		}
	}
	return o, nil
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

func (c *requeueCommand) carryOut(ctx context.Context, p *process, api *client, o order) error {
	var j job
	if err := api.post(ctx, c.Queue.path()+"/actions", o, &j); errors.As(err, new(refusal)) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w; the job may have started, so look at %s/jobs before you try again", err, api.base)
	}
	if !c.NoWait {
		if err := j.follow(ctx, api, newProgress(p.stderr)); err != nil {
			return fmt.Errorf("%w; the job goes on, and %s/jobs/%s shows it and can cancel it", err, api.base, printable(j.ID))
		}
	}
	err := p.print(c.JSON, j.whole, func(w io.Writer) {
		fmt.Fprintf(w, "Job %s is %s: %d requeued, %d skipped\n", printable(j.ID), printable(j.State), j.Done, j.Skipped)
	})
	if err == nil && j.State == "cancelled" {
		return errReported
	}
	return err
}

// follow keeps j up to date until it has ended.
func (j *job) follow(ctx context.Context, api *client, bar *progress) error {
	defer bar.end()
	for heard := time.Now(); j.State == "running"; {
		total := j.Count
		if j.AtLeast {
			total = 0
		}
		bar.show(j.Done+j.Skipped, total, strings.TrimSpace(countMessages(j.Done)+" requeued. "+printable(j.WaitingReason)))
		backoff.Sleep(ctx, jobPoll)
		if err := api.get(ctx, "/jobs/"+url.PathEscape(j.ID), nil, j); err == nil {
			heard = time.Now()
		} else if ctx.Err() != nil || time.Since(heard) > jobPatience {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}
