package transport_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/goccl/goccl/transport"
)

// Closing a link loses none of its messages.
func ExampleNewMemoryLink() {
	ctx, link := context.Background(), transport.NewMemoryLink(2)
	if err := errors.Join(link.Send(ctx, []byte("first")), link.Send(ctx, []byte("second")), link.Close()); err != nil {
		log.Fatal(err)
	}
	buf := make([]byte, 16)
	for range 3 {
		n, err := link.Recv(ctx, buf)
		fmt.Printf("%q %v\n", buf[:n], err)
	}
	// Output:
	// "first" <nil>
	// "second" <nil>
	// "" transport: the link is closed
}
