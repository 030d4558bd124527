package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/redact"
)

// slackMessage is a message for an incoming webhook. With markup off and its
// three control characters escaped, no name in it can format, link or mention.
type slackMessage struct {
	Text   string `json:"text"`
	Markup bool   `json:"mrkdwn"`
}

// Post sends a notice to a webhook. Its errors contain no part of the URL, and nothing of the answer but its status.
func Post(ctx context.Context, transport http.RoundTripper, to config.Destination, n Notice) error {
	var content any = n
	if to.Slack != "" {
		escaper := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
		content = slackMessage{Text: escaper.Replace(n.headline() + "\n" + n.text())}
	}
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL(), bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's URL is not valid")
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", n.ID)
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		cause := redact.New(request.URL.RequestURI()[1:], request.URL.Hostname()).String(httpcall.SimplifyError(err).Error())
		return fmt.Errorf("cannot reach the webhook: %s", cause)
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %s", httpcall.StatusLine(answer.StatusCode))
	}
	return nil
}
