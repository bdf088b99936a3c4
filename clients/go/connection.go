package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// patience is how long a call waits for a manager that has gone away.
const patience = time.Minute

// connect reaches the manager at TUNERY_ADDRESS. Each write then happens once, through restarts.
func connect() (*grpc.ClientConn, error) {
	address := setting("TUNERY_ADDRESS", "127.0.0.1:6789")
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("TUNERY_ADDRESS must be HOST:PORT, as in 127.0.0.1:6789")
	}
	intercept := func(
		ctx context.Context, method string, request, reply any,
		connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		identified, err := withRequestID(request.(proto.Message))
		if err != nil {
			return err
		}
		return retry(func() error {
			signed := metadata.AppendToOutgoingContext(ctx, "authorization", strings.TrimSpace("Bearer "+token(host)))
			return invoke(signed, method, identified, reply, connection, options...)
		})
	}
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = time.Second
	return grpc.Dial(address, grpc.WithInsecure(), grpc.WithUnaryInterceptor(intercept), grpc.WithConnectParams(reconnect))
}

func withRequestID(request proto.Message) (proto.Message, error) {
	message := proto.Clone(request).ProtoReflect()
	if field := message.Descriptor().Fields().ByName("request_id"); field != nil && !message.Has(field) {
		id := make([]byte, 16)
		if _, err := rand.Read(id); err != nil {
			return nil, err
		}
		message.Set(field, protoreflect.ValueOfString(hex.EncodeToString(id)))
	}
	return message.Interface(), nil
}

func retry(attempt func() error) error {
	err := attempt()
	end := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; status.Code(err) == codes.Unavailable && time.Now().Before(end); err = attempt() {
		time.Sleep(pause)
		if pause *= 2; pause == 640*time.Millisecond {
			fmt.Fprintln(os.Stderr, "waiting for the manager:", status.Convert(err).Message())
		} else if pause > time.Second {
			pause = time.Second
		}
	}
	return err
}

// token is TUNERY_TOKEN, or else the manager's own file, which is shown to no other host.
func token(host string) string {
	if given := setting("TUNERY_TOKEN", ""); given != "" || !(host == "localhost" || net.ParseIP(host).IsLoopback()) {
		return given
	}
	data := ".local/share"
	if runtime.GOOS == "darwin" {
		data = "Library/Application Support"
	}
	data = setting("XDG_DATA_HOME", filepath.Join(os.Getenv("HOME"), data))
	// Without the file, the manager says what is missing, unless it asks for no token.
	content, _ := os.ReadFile(filepath.Join(setting("TUNERY_HOME", filepath.Join(data, "tunery")), "token"))
	return strings.TrimSpace(string(content))
}

func setting(name, otherwise string) string {
	if value := strings.TrimSpace(os.Getenv(name)); value != "" {
		return value
	}
	return otherwise
}
