import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.eclipse.swt.SWT;
import org.eclipse.swt.layout.GridData;
import org.eclipse.swt.layout.GridLayout;
import org.eclipse.swt.widgets.*;

/** An order form whose quantity field writes into the selected row of its table. */
public class SwtOrder {
    private static Text field(Shell window, String label) {
        new Label(window, SWT.NONE).setText(label);
        Text field = new Text(window, SWT.BORDER);
        field.setLayoutData(new GridData(GridData.FILL_HORIZONTAL));
        return field;
    }

    private static void save(Text customer, Table lines) {
        String order = customer.getText();
        for (TableItem line : lines.getItems()) {
            order += "|" + line.getText(0) + " " + line.getText(1) + " " + line.getText(2);
        }
        try {
            Files.writeString(Path.of("outbox", "order.txt"), order);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) {
        Display display = new Display();
        Shell window = new Shell(display);
        window.setText("SWT order");
        window.setLayout(new GridLayout(2, false));
        Text customer = field(window, "Customer:"), quantity = field(window, "New quantity:");

        Table lines = new Table(window, SWT.BORDER | SWT.FULL_SELECTION);
        lines.setHeaderVisible(true);
        lines.setLayoutData(new GridData(SWT.FILL, SWT.FILL, true, true, 2, 1));
        for (String title : new String[] {"Item", "Quantity", "Price"}) {
            TableColumn column = new TableColumn(lines, SWT.NONE);
            column.setText(title);
            column.setWidth(140);
        }
        new TableItem(lines, SWT.NONE).setText(new String[] {"Paper", "10", "4.50"});
        new TableItem(lines, SWT.NONE).setText(new String[] {"Toner", "2", "61.00"});
        lines.select(0);
        quantity.addListener(SWT.Modify, event -> lines.getSelection()[0].setText(1, quantity.getText()));

        Button save = new Button(window, SWT.PUSH);
        save.setText("Save");
        save.addListener(SWT.Selection, event -> save(customer, lines));
        window.setBounds(60, 60, 500, 320);
        window.open();
        while (!window.isDisposed()) {
            if (!display.readAndDispatch()) display.sleep();
        }
    }
}
