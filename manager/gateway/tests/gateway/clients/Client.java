import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;

/** Usage: java Client.java SITE. By default each request offers an upgrade to h2c. */
class Client {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var ok = HttpRequest.newBuilder(URI.create(arguments[0] + "ok.txt"))
            .header("Content-Type", "text/xml; charset=ISO-8859-1");
        var order = "<Order><Name>M\u00fcller</Name></Order>".getBytes("ISO-8859-1");
        for (var request : List.of(
            HttpRequest.newBuilder(URI.create(arguments[0] + "list.txt")).header("X-ERP-ClientID", "100"),
            ok.copy().POST(BodyPublishers.noBody()),
            ok.copy().POST(BodyPublishers.ofByteArray(order)),
            ok.copy().POST(BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(order)))
        )) {
            var answer = client.send(request.build(), BodyHandlers.ofString());
            System.out.println(answer.statusCode() + " " + answer.body().length() + " " + answer.headers().allValues("Set-Cookie"));
        }
    }
}
