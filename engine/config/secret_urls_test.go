package config

import (
	"testing"

	"github.com/sluice-engine/sluice/internal/redact"
)

func TestTheTokenOfAURLIsASecret(t *testing.T) {
	const token = "Xq7Lm2Vb9Zr4Tn8Kc1Wd5Hy3"
	for _, c := range []struct{ variable, url, want string }{
		{"SLACK_WEBHOOK_URL", "https://hooks.test/services/T0/B0/XXXXXXXX", "https://hooks.test/[redacted]"},
		{"CHAT_URL", "https://chat.test/bot1:" + token + "/send", "https://chat.test/[redacted]"},
		{"PING_URL", "https://ping.test/5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278", "https://ping.test/[redacted]"},
		{"FEED", "https://feed.test?k=" + token, "https://feed.test?[redacted]"},
		{"", "https://chat.test/api/webhooks/12/" + token, "https://chat.test/[redacted]"},
		{"ERP_WEBHOOK_URL", "https://erp.test/api/v2/orders", ""},
		{"ERP_URL", "https://erp.test/sap/opu/odata/API_SALES_ORDER_SRV", ""},
		{"QUEUE_URL", "https://sqs.test/123456789012/OrdersProductionQueue2024", ""},
		{"", "https://api.test/accounts/" + token, ""},
	} {
		var s secrets
		if c.variable == "" {
			s.addSetting("url", c.url)
		} else {
			s.addVariable(c.variable, c.url, false)
		}
		if c.want == "" {
			c.want = c.url
		}
		if got := redact.New(s...).String(c.url); got != c.want {
			t.Errorf("%s=%s is shown as %s", c.variable, c.url, got)
		}
	}
}
