package file

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/file/internal/sftpfs"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/sftptest"
)

func encryptKey(t *testing.T, text, passphrase string) string {
	key, err := ssh.ParseRawPrivateKey([]byte(text))
	must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

func (s sftpServer) openWriter(settings string, args ...any) *remoteWriter {
	return devicetest.Open(s.t, WriteKind(), "path: "+s.URL("f")+"\n"+fmt.Sprintf(settings, args...)).(*remoteWriter)
}

func TestEachWayToSignIn(t *testing.T) {
	s := directSFTP(t)
	for _, hostKey := range s.HostKeys {
		deliver(t, s.openWriter("private_key: %q\nhost_key: %s", s.PrivateKey, hostKey), "1")
		deliver(t, s.openWriter("private_key: %q\nknown_hosts: %s", s.PrivateKey, s.knownHosts(hostKey)), "2")
	}
	scanned := "# comment\n[host]:22 " + s.HostKeys[0] + "\n"
	deliver(t, s.openWriter("private_key: %q\npassphrase: open\nhost_key: %q", encryptKey(t, s.PrivateKey, "open"), scanned), "3")
	for _, interactive := range []bool{false, true} {
		p := sftpServer{s.Server.Proxy(t, sftptest.Options{Password: "right", Interactive: interactive}), t}
		deliver(t, p.openWriter("password: right\nhost_key: %s", s.HostKeys[0]), "4")
	}
}

func TestARefusedKeyOrLoginIsAnOutageThatIsNotRepeatedAtOnce(t *testing.T) {
	s := newSFTP(t, sftptest.Options{Password: "right"})
	otherKey := sftptest.Start(t).HostKeys[0]
	realKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(s.HostKeys[0]))
	must(t, err)
	for settings, want := range map[string]string{
		"password: right\nhost_key: " + otherKey:                  ssh.FingerprintSHA256(realKey) + ", which host_key does not allow",
		"password: right\nknown_hosts: " + s.knownHosts(otherKey): ssh.FingerprintSHA256(realKey) + ", which known_hosts does not allow",
		"password: right\nknown_hosts: " + os.DevNull:             "known_hosts has no entry for " + strings.Replace(s.Address, "127.0.0.1", "[127.0.0.1]", 1),
		"password: wrong-secret\nhost_key: " + s.HostKeys[0]:      "refused the login of " + s.User + "; check",
	} {
		w := s.openWriter("%s", settings)
		before := s.Connections()
		wantError(t, w.Probe(t.Context()), want, "waits 1m")
		for range 5 {
			got := w.Process(t.Context(), devices.NewMessage(nil))
			if devicetest.Sort(got) != "outage" || !strings.Contains(got.Reason, want) || strings.Contains(got.Reason, "wrong-secret") {
				t.Errorf("got %+v", got)
			}
		}
		if n := s.Connections() - before; n != 1 {
			t.Errorf("it connected %d times", n)
		}
	}

	file := s.knownHosts(otherKey)
	w := s.openWriter("password: right\nknown_hosts: %s", file)
	w.system.(*sftpfs.System).LoginBackoff = backoff.Policy{Initial: time.Millisecond, Max: time.Millisecond}
	wantError(t, w.Probe(t.Context()), "known_hosts")
	must(t, os.Rename(s.knownHosts(s.HostKeys[0]), file))
	enginetest.Eventually(t, func() error { return w.Probe(t.Context()) })
}

func TestAnUnreadableLineOfKnownHostsIsNamed(t *testing.T) {
	s := directSFTP(t)
	for _, line := range []string{"nonsense", "host ssh-ed25519 AAAA", "@revoked * ssh-ed25519 !"} {
		file := s.knownHosts(s.HostKeys[0] + "\n# comment\n" + line)
		w := s.openWriter("private_key: %q\nknown_hosts: %s", s.PrivateKey, file)
		wantError(t, w.Probe(t.Context()), "line 3 of known_hosts")
	}
}

func TestAFileIsReplacedWithAndWithoutExtensions(t *testing.T) {
	for _, plain := range []bool{false, true} {
		s := newSFTP(t, sftptest.Options{NoExtensions: plain})
		s.put("f", "old")
		s.put(".sluice-crashed.tmp", "x")
		s.put(".sluice-live.tmp", "x")
		must(t, os.Chmod(filepath.Join(s.Dir, "f"), 0o640))
		must(t, os.Chtimes(filepath.Join(s.Dir, ".sluice-crashed.tmp"), time.Time{}, time.Unix(1, 0)))
		// The protocol's rename refuses to replace a file, although pkg/sftp's server does it.
		renames := 0
		s.intercept(func(r request) fault {
			if r.commit {
				renames++
			}
			if r.commit && plain && renames == 1 {
				return fail
			}
			return noFault
		})
		deliver(t, s.openWriter("%s", s.Settings()), "new")
		info, err := os.Stat(filepath.Join(s.Dir, "f"))
		must(t, err)
		if got := fmt.Sprint(s.contents("")); got != "map[.sluice-live.tmp:x f:new]" || info.Mode().Perm() != 0o640 {
			t.Errorf("without extensions: %t: got %s with the mode %o", plain, got, info.Mode().Perm())
		}
	}
}

func TestAFolderOnAnSFTPServerIsNotReplaced(t *testing.T) {
	s := directSFTP(t)
	s.put("f/kept", "1")
	got := s.openWriter("%s", s.Settings()).Process(t.Context(), devices.NewMessage(nil))
	if devicetest.Sort(got) != "refusal" || !strings.Contains(got.Reason, "not a regular file") {
		t.Errorf("got %+v", got)
	}
}

func TestAFileThatThePartnerTookAfterALostAnswerIsNotWrittenAgain(t *testing.T) {
	s := newSFTP(t, sftptest.Options{})
	w := s.openWriter("%s", s.Settings())
	wantResult(t, s, w, cutAnswer, "unanswered")
	s.remove("f")
	wantResult(t, s, w, noFault, "pass")
	if left := s.contents(""); len(left) > 0 {
		t.Errorf("the server has %v", left)
	}
}

func TestAMissingFolderDoesNotProveARename(t *testing.T) {
	s := newSFTP(t, sftptest.Options{})
	w := openRemote(t, s, "out/f", "")
	wantResult(t, s, w, cutRequest, "unanswered")
	must(t, os.RemoveAll(filepath.Join(s.Dir, "out")))
	wantResult(t, s, w, noFault, "pass")
	if got := fmt.Sprint(s.contents("")); got != "map[out/f:new]" {
		t.Errorf("got %s", got)
	}
}
