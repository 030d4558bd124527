package main

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestUsersAreManagedFromAShell(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	data := dataFolder(t)
	channels := writeChannel(t, bareChannel)
	user := func(stdin string, code int, want string, args ...string) {
		t.Helper()
		cmd := exec.Command(os.Getenv(binaryVariable), append([]string{"user"}, args...)...)
		cmd.Env = append(os.Environ(), "SLUICE_DATA="+data, "SLUICE_DATABASE_URL=", "GORACE=atexit_sleep_ms=0")
		cmd.Stdin = strings.NewReader(stdin)
		out, _ := cmd.CombinedOutput() // the exit code is checked
		if cmd.ProcessState.ExitCode() != code || !regexp.MustCompile(want).Match(out) {
			t.Fatalf("sluice user %q: the exit code is %d, want %d and %s in:\n%s", args, cmd.ProcessState.ExitCode(), code, want, out)
		}
	}
	serve := func() *process {
		return start(t, []string{"SLUICE_ADMIN_TOKEN="}, "serve", "--listen", "127.0.0.1:0", "--channels", channels, "--data", data).awaitURL()
	}
	post := func(address string, form url.Values, status int) {
		t.Helper()
		jar, _ := cookiejar.New(nil) // it cannot fail without options
		response, err := (&http.Client{Jar: jar}).PostForm(address, form)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		wrongPage := status == http.StatusOK && response.Request.URL.Path != "/"
		if response.StatusCode != status || wrongPage {
			t.Fatalf("%s led to %s at %s: %s", address, response.Status, response.Request.URL, page)
		}
	}
	user("", 1, "there is no database in", "list")

	p := serve()
	post(regexp.MustCompile(`http://\S+`).FindString(p.stdout.String()), url.Values{"name": {"root"}, "password": {"soon forgotten"}, "again": {"soon forgotten"}}, 200)
	user("short\n", 1, "12 to 256 characters", "add", "night")
	user("", 0, "Done", "add", "robot", "--role", "operator", "--no-password")
	user("", 0, `^sluice_\w{26}\n`, "token", "robot", "deploy", "--expires-in", "1d")
	user("", 0, "Done", "role", "robot", "viewer")
	user("", 0, `deploy +operator +2\S+ +never`, "token", "robot")
	user("", 0, "Done", "token", "robot", "deploy", "--revoke")
	user("", 0, "Done", "disable", "robot")
	user("", 0, `robot +viewer +none +true +never\nroot +administrator +password +false +2`, "list")
	user("", 0, "Done", "remove", "robot")
	user("", 1, "root is the last administrator", "remove", "root")
	p.signal(syscall.SIGINT)
	p.wantExit(0)

	user("\uFEFFa better password\r\n", 0, "Done", "passwd", "Root")
	p = serve()
	if strings.Contains(p.stdout.String(), "/setup/") {
		t.Errorf("a server with an administrator printed %s", p.stdout.String())
	}
	post(p.url+"/sign-in", url.Values{"name": {"root"}, "password": {"soon forgotten"}}, 403)
	post(p.url+"/sign-in", url.Values{"name": {"root"}, "password": {"a better password"}}, 200)
	p.signal(syscall.SIGINT)
	p.wantExit(0)
}

func TestIncompleteSingleSignOnSettingsAreRefused(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const client = "--oidc-client-id=sluice --oidc-redirect-url=http://127.0.0.1/sign-in/oidc/callback "
	for flags, want := range map[string]string{
		"--oidc-viewer=staff": "needs both --oidc-issuer and --oidc-client-id",
		client + "--oidc-issuer=https://id.invalid --base-path=tools": "https://sluice.example.com/tools/sign-in/oidc/callback",
		client + "--oidc-issuer=https://id.invalid":                   "would let nobody in",
		client + "--oidc-issuer=http://id.invalid --oidc-viewer=all":  "must use https",
	} {
		p := start(t, nil, append([]string{"serve", "--channels", t.TempDir()}, strings.Fields(flags)...)...)
		p.wantExit(1)
		if !strings.Contains(p.stderr.String(), want) {
			t.Errorf("%s gave %s", flags, p.stderr.String())
		}
	}
}
