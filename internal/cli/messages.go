package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

type messagesCommand struct {
	Search  searchCommand  `cmd:"" help:"Find messages in all channels by a value, or list one queue's by filters."`
	Errors  errorsCommand  `cmd:"" help:"Group a queue's newest errors by device and cause."`
	Export  exportCommand  `cmd:"" help:"Write a queue's messages as JSON Lines, or their list as CSV. It fails if a restricted body is withheld."`
	Import  importCommand  `cmd:"" help:"Store the messages of a JSON Lines file in a queue, each once."`
	Requeue requeueCommand `cmd:"" help:"Process settled messages again, and follow the job. The job continues if the command is interrupted. It exits with 1 if the job is cancelled."`
	Retry   retryCommand   `cmd:"" help:"Try a waiting message now."`
	Error   errorCommand   `cmd:"" help:"Error a waiting message, without waiting to learn whether its partner works."`
	Erase   eraseCommand   `cmd:"" help:"Erase one person from every queue and log, and print the receipt. It needs an administrator's token, and exits with 1 if the erasure is incomplete."`
}

// A queueName is CHANNEL/QUEUE.
type queueName string

// Validate is called by the parser.
func (q queueName) Validate() error {
	channel, name, _ := strings.Cut(string(q), "/")
	if q != "" && (channel == "" || name == "") {
		return fmt.Errorf("name the queue as CHANNEL/QUEUE, not %.64q", string(q))
	}
	return nil
}

func (q queueName) path() string {
	channel, name, _ := strings.Cut(string(q), "/")
	return "/channels/" + url.PathEscape(channel) + "/queues/" + url.PathEscape(name)
}

// filterFlags are the filters of a queue's list. They are pointers so that
// an empty one, as from an unset shell variable, does not pick everything.
type filterFlags struct {
	State  *string  `group:"Filters" placeholder:"STATE" help:"One of queued, delayed, processed, filtered, errored and shelved."`
	Since  *string  `group:"Filters" placeholder:"TIME" help:"Received at or after this time in UTC, or within this age, such as 2h."`
	Until  *string  `group:"Filters" placeholder:"TIME" help:"Received before this time or age."`
	Key    *string  `group:"Filters" placeholder:"KEY" help:"With exactly this key."`
	Field  []string `group:"Filters" sep:"none" placeholder:"NAME=VALUE" help:"With this value of a declared field, in any letter case. Repeat it for more."`
	Device *string  `group:"Filters" placeholder:"NAME" help:"Ended or waiting at this device."`
	Reason *string  `group:"Filters" placeholder:"TEXT" help:"With this text in the reason."`
	Cause  *string  `group:"Filters" placeholder:"CAUSE" help:"With this cause, as the API's groups of errors give it."`
	Split  *string  `group:"Filters" placeholder:"ID" help:"The parts of this split, as the API's list of a queue's files gives it."`
	Body   *string  `group:"Filters" placeholder:"TEXT" help:"With this text in the body."`
}

func (f filterFlags) query() (url.Values, error) {
	query := url.Values{}
	for name, value := range map[string]*string{
		"state": f.State, "since": f.Since, "until": f.Until, "key": f.Key, "device": f.Device, "reason": f.Reason, "cause": f.Cause, "q": f.Body,
		"split": f.Split,
	} {
		if value == nil {
			continue
		}
		isBlankTime := (name == "since" || name == "until") && strings.TrimSpace(*value) == ""
		if *value == "" || isBlankTime {
			return nil, errors.New("a filter is empty; give it a value, or leave it out")
		}
		query.Set(name, *value)
	}
	for _, pair := range f.Field {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || query.Has("field."+name) {
			return nil, fmt.Errorf("give the field %.100q once, as NAME=VALUE", name)
		}
		query.Set("field."+name, value)
	}
	return query, nil
}

// printable escapes the characters that would control a terminal or break a table.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func countMessages(n int64) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}
